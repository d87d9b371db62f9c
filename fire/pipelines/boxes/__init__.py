"""Object detection, for any classes."""
