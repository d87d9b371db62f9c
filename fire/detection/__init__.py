"""Fire detection with the pretrained models that ship in the package."""
