"""Errors, configuration, logging, progress and parallel execution."""
