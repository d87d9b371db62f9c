"""Input preprocessing for networks trained on ImageNet."""

import cv2
import numpy as np

INPUT_SIZE = 224
MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def resize_to_input(image: np.ndarray) -> np.ndarray:
    """Resize `image` to `INPUT_SIZE` squared, without a center crop, which could remove the fire."""
    return cv2.resize(image, (INPUT_SIZE, INPUT_SIZE), interpolation=cv2.INTER_AREA)


def normalize_input(image: np.ndarray) -> np.ndarray:
    """Standardize the RGB uint8 HxWx3 `image`, and return it as float32 3xHxW."""
    planes = np.array(cv2.split(image), np.float32)
    planes -= 255 * MEAN[:, None, None]
    planes /= 255 * STD[:, None, None]
    return planes
