"""Bottle color."""
