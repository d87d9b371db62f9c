"""The stages of dvc.yaml, and their orchestration with Prefect."""
