import cv2
import numpy as np
import pytest

from fire.io.files import list_files
from fire.io.images import read_image, read_image_shape
from fire.io.media_types import IMAGE_SUFFIXES

pytestmark = pytest.mark.acceptance


def test_read_image_matches_opencv_on_irregular_files(real_data_directory):
    directory = real_data_directory / "odd"
    if not directory.is_dir():
        pytest.skip("FLAMELAB_DATA has no 'odd' directory")
    names = list_files(directory, IMAGE_SUFFIXES)
    assert names == sorted(path.name for path in directory.iterdir())
    for name in names:
        pixels, content = read_image(directory / name), np.fromfile(directory / name, np.uint8)
        assert pixels.shape == (*read_image_shape(directory / name), 3), name
        assert pixels.dtype == np.uint8, name
        opencv_pixels = cv2.imdecode(content, cv2.IMREAD_COLOR_RGB)
        assert np.median(np.abs(pixels.astype(int) - opencv_pixels)) <= 2, name
