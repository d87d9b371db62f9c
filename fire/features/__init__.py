"""Feature extraction, its cache, and feature tables."""
