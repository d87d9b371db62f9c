import numpy as np
import pytest

from fire.networks import large
from fire.pipelines.flames.config import FeatureConfig
from fire.pipelines.flames.features import create_extractor
from fire.utils.errors import InputError


@pytest.mark.parametrize("method", ["deep", "vgg16"])
def test_missing_extra_error_names_install_command(monkeypatch, method):
    monkeypatch.setattr(large, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[deep\]"'):
        create_extractor(method, FeatureConfig())


def test_hot_patch_pooling_selects_flame_patch(monkeypatch):
    tokens = np.tile(np.arange(-1, 256, dtype=np.float32)[:, None], (2, 1, 384))
    monkeypatch.setattr(large, "_compute_dino_tokens", lambda images: tokens)
    gray_image = np.full((224, 224, 3), 90, np.uint8)
    flame_image = gray_image.copy()
    flame_image[28:42, 70:84] = (255, 130, 10)  # the patch in row 2, column 5
    embeddings = large.compute_dino_embeddings([gray_image, flame_image])
    assert embeddings.shape[1] == len(large.DINO_COLUMNS)
    np.testing.assert_allclose(embeddings[:, ::384], [[-1, 127.5, 127.5], [-1, 127.5, 37]], atol=0.01)
