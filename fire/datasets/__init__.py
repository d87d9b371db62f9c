"""Dataset layouts, validation, grouping, splits, downloads and synthetic data."""
