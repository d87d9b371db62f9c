import av
import numpy as np
import pytest

from fire.datasets.dataset import Dataset, read_labelled_dataset, read_mask_dataset
from fire.datasets.validation import validate_dataset
from fire.pipelines.registry import get_pipeline

pytestmark = pytest.mark.acceptance


def write_frames(clips, output_directory):
    """Write eight frames of each clip under random names, and return the true group of each file."""
    rng, true_groups = np.random.default_rng(0), {}
    for path, clip in zip(clips.get_paths(), clips.manifest.itertuples(), strict=True):
        (output_directory / clip.label).mkdir(exist_ok=True)
        with av.open(path) as container:
            frames = list(container.decode(video=0))
        for index in np.linspace(0, len(frames) - 1, 8, dtype=int):
            name = f"{clip.label}/{rng.bytes(8).hex()}.jpg"
            frames[index].to_image().save(output_directory / name, quality=90)
            true_groups[name] = clip.group
    return true_groups


def test_anonymous_frames_of_real_clips_are_grouped_by_scene(real_data_directory, tmp_path):
    true_groups = write_frames(get_pipeline("clips").load_dataset(real_data_directory / "clips"), tmp_path)
    manifest = validate_dataset(read_labelled_dataset(tmp_path)).manifest
    assert manifest["file"].map(true_groups).groupby(manifest["group"]).nunique().max() == 1
    assert manifest["group"].nunique() <= 1.3 * len(set(true_groups.values()))


def test_numbered_frames_of_edited_videos_are_grouped_by_video(real_data_directory):
    dataset = read_mask_dataset(real_data_directory / "masks")
    groups = validate_dataset(Dataset(dataset.directory, dataset.manifest.assign(group=""))).manifest["group"]
    assert dataset.manifest["group"].groupby(groups).nunique().max() == 1
    assert groups.nunique() <= 3 * dataset.manifest["group"].nunique()


@pytest.mark.parametrize("name", ["flames", "bottles", "shapes"])
def test_unrelated_real_images_get_distinct_groups(real_data_directory, name):
    dataset = read_labelled_dataset(real_data_directory / name)
    groups = validate_dataset(Dataset(dataset.directory, dataset.manifest.assign(group=""))).manifest["group"]
    assert groups.nunique() >= 0.9 * len(groups)
