from pathlib import Path

import numpy as np
import pytest

from fire.io.inputs import collect_inputs, make_output_paths


def test_output_paths_keep_subdirectories_and_are_distinct(tmp_path):
    for name in ("one/a.jpg", "one/a.png", "one/deep/v1.2.JPG", "one/notes.txt", "one/._a.jpg", "two/a.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    inputs = collect_inputs([tmp_path / "one", tmp_path / "two"], ["image"])
    paths = make_output_paths(inputs, Path("out"), ".png")
    assert list(map(str, paths)) == ["out/a.jpg.png", "out/a.png.png", "out/deep/v1.2.png", "out/a.jpg-2.png"]


def test_batch_and_grayscale_arrays_are_accepted():
    assert [item.name for item in collect_inputs(np.zeros((2, 5, 5, 3), np.uint8), ["image"])] == ["0", "1"]
    assert collect_inputs(np.zeros((5, 4), np.uint8), ["image"])[0].source.shape == (5, 4, 3)


@pytest.mark.parametrize(
    "array", [np.zeros((5, 5, 3)), np.zeros((3, 5, 5), np.uint8), np.zeros((0, 5, 3), np.uint8)]
)
def test_invalid_array_gets_an_error(array):
    assert "RGB uint8" in collect_inputs(array, ["image"])[0].error
