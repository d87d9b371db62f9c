"""The `Pipeline` interface, its registry, and one package per pipeline."""
