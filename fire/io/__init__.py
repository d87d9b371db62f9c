"""Readers and writers of images, video, streams, tables and model files."""
