"""Hyperparameter search and calibration, shared by the classification pipelines."""
