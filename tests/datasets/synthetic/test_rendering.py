import numpy as np
import pytest

from fire.datasets.synthetic.rendering import NEGATIVE_SUBJECTS, create_flame, render_background


@pytest.mark.parametrize("create_subject", [create_flame, *NEGATIVE_SUBJECTS])
def test_subject_mask_covers_warm_pixels(create_subject):
    canvas = np.zeros((90, 120, 3), np.float32)
    mask = create_subject(np.random.default_rng(1), 90, 120)(canvas, 0)
    assert mask.shape == (90, 120)
    red, _, blue = canvas[mask].mean(axis=0)
    assert red > max(blue, 0.4)


def test_flame_is_deterministic_and_continuous_in_time():
    rng = np.random.default_rng(0)
    canvas, render_frame = render_background(rng, 90, 120), create_flame(rng, 90, 120, size=0.6)
    initial_mask = render_frame(canvas.copy(), 0)
    change_counts = {
        timestamp: (render_frame(canvas.copy(), timestamp) != initial_mask).sum()
        for timestamp in (0, 0.01, 0.5)
    }
    assert change_counts[0] == 0
    assert 0 < change_counts[0.01] < change_counts[0.5] / 2
