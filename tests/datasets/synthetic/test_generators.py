import pytest

from fire.datasets.synthetic import bottles, clips, flames, masks, shapes
from fire.io.video import read_frames


def generate_files(generator, directory, seed):
    """Generate a two-file dataset in `directory`, and return its contents by relative path."""
    generator.generate_dataset(directory, file_count=2, seed=seed)
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.*")}


@pytest.mark.parametrize("generator", [bottles, clips, flames, masks, shapes])
def test_seed_determines_file_contents(generator, tmp_path):
    expected = generate_files(generator, tmp_path / "first", seed=0)
    assert generate_files(generator, tmp_path / "same_seed", seed=0) == expected
    assert generate_files(generator, tmp_path / "other_seed", seed=1) != expected


def test_flame_classes_are_balanced(tmp_path):
    flames.generate_dataset(tmp_path, file_count=8, seed=0)
    labels = sorted(path.parent.name for path in tmp_path.rglob("*.jpg"))
    assert labels == ["fire"] * 4 + ["interference"] * 4


def test_clips_of_both_classes_have_configured_duration(tmp_path):
    clips.generate_dataset(tmp_path, file_count=2, seed=0)
    for relative_path in ("fire/0000.mp4", "interference/0001.mp4"):
        *_, last_frame = read_frames(tmp_path / relative_path)
        assert clips.DURATION - 0.11 < last_frame.time < clips.DURATION
