import cv2
import numpy as np

from fire.vision.motion import drop_duplicate_frames, estimate_camera_motion, track_motion_patch
from tests.support.motion_frames import TURBULENT_FRAMES, make_texture


def test_camera_motion_recovers_rotation_and_scale():
    frame, expected = make_texture(0, 120, 160), cv2.getRotationMatrix2D((80, 60), 1.5, 1.02)
    warped_frame = cv2.warpAffine(frame, expected, (160, 120), borderMode=cv2.BORDER_REFLECT)
    corners = [[0, 160], [0, 120], [1, 1]]
    np.testing.assert_allclose(
        estimate_camera_motion(frame, warped_frame) @ corners, expected @ corners, atol=0.4
    )


def test_camera_motion_is_identity_for_uniform_frames():
    np.testing.assert_array_equal(estimate_camera_motion(*np.zeros((2, 60, 80), np.uint8)), np.eye(2, 3))


def test_drop_duplicate_frames_tolerates_compression_noise():
    first_frame, second_frame = TURBULENT_FRAMES[:2]
    noise = np.random.default_rng(0).integers(0, 4, first_frame.shape, dtype=np.uint8)
    frames = [first_frame, cv2.add(first_frame, noise), second_frame, second_frame]
    np.testing.assert_array_equal(drop_duplicate_frames(frames), [first_frame, second_frame])


def test_motion_patch_prefers_changing_region_to_larger_static_region():
    frames = np.array(TURBULENT_FRAMES)
    frames[:, 120:230, 10:130] = (255, 150, 0)
    left, top, right, bottom = track_motion_patch(frames).box * [320, 240, 320, 240]
    assert left <= 200
    assert top <= 60
    assert right >= 248
    assert bottom >= 108
