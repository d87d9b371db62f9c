"""Image processing on arrays. Images are RGB uint8 of shape (height, width, 3), and masks are boolean."""
