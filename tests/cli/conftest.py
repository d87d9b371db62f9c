import shutil

import pytest

import fire


@pytest.fixture
def image_directory(get_demo_dataset, tmp_path, monkeypatch):
    """The relative directory `images` with a.jpg and b.jpg, under a temporary working directory."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images").mkdir()
    for name, source in zip("ab", sorted(get_demo_dataset("flames").glob("fire/*.jpg")), strict=False):
        shutil.copy(source, f"images/{name}.jpg")
    return (tmp_path / "images").relative_to(tmp_path)


@pytest.fixture(scope="session")
def fire_clip(get_demo_dataset):
    """A generated clip that raises an alarm."""
    return next(
        path for path in sorted(get_demo_dataset("clips").glob("fire/*.mp4")) if list(fire.watch(path))
    )
