import shutil

import av
import numpy as np
import pytest

from fire.io.overwrite import is_flamelab_output
from fire.io.video_writer import open_video_writer, write_video

FRAME = np.full((48, 64, 3), 100, np.uint8)


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi"])
def test_live_recording_is_playable_before_it_is_closed(tmp_path, suffix):
    path, snapshot = tmp_path / f"live{suffix}", tmp_path / f"snapshot{suffix}"
    with open_video_writer(path, 10, is_live=True) as write:
        for index in range(35):
            write(FRAME, index / 10)
        shutil.copy(path, snapshot)
    with av.open(snapshot) as container:
        assert len(list(container.decode(video=0))) >= 25
    assert is_flamelab_output(snapshot)


def test_dataset_clip_is_deterministic_and_not_replaceable(tmp_path):
    for name in ("a.mp4", "b.mp4"):
        write_video(tmp_path / name, [FRAME] * 3, 10)
    assert (tmp_path / "a.mp4").read_bytes() == (tmp_path / "b.mp4").read_bytes()
    assert not is_flamelab_output(tmp_path / "a.mp4")
