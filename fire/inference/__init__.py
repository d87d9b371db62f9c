"""Trained models: from an input to a prediction, with NumPy only."""
