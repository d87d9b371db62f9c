"""Fire or interference, in a video."""
