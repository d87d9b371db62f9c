import numpy as np
import pytest

from fire.io import serialization
from fire.io.serialization import read_model_file, write_model_file
from fire.utils.errors import InputError


@pytest.fixture
def model_path(tmp_path):
    write_model_file(tmp_path / "model", {"classes": ["火", "b"]}, {"points": np.arange(6.0).reshape(2, 3).T})
    return tmp_path / "model"


def test_model_file_round_trip(model_path):
    header, arrays = read_model_file(model_path)
    assert header == {"classes": ["火", "b"], "format": 1}
    assert arrays["points"].tolist() == [[0, 3], [1, 4], [2, 5]]


def test_any_truncation_or_bit_flip_is_detected(model_path):
    content = model_path.read_bytes()
    for index in range(len(content)):
        for corrupted in (
            content[:index],
            content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :],
        ):
            model_path.write_bytes(corrupted)
            with pytest.raises(InputError):
                read_model_file(model_path)


def test_newer_format_is_rejected(model_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(serialization, "FORMAT_VERSION", 2)
        write_model_file(model_path, {}, {})
    with pytest.raises(InputError, match="Upgrade flamelab"):
        read_model_file(model_path)
