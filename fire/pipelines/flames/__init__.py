"""Fire or interference, in an image."""
