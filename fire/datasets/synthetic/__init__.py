"""Seeded generators of synthetic datasets. They exercise the workflow, and are no evidence of accuracy."""
