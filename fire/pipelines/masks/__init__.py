"""Flame segmentation, panoramas included."""
