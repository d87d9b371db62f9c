"""Object class, from an image or a silhouette."""
