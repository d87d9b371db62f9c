"""Read and write model files: arrays and one JSON header, as safetensors. Loading runs no code."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fire.io.atomic import write_bytes
from fire.io.media_types import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from fire.io.overwrite import check_outputs
from fire.io.urls import redact_arguments
from fire.utils.errors import InputError

FORMAT_VERSION = 1
HEADER_KEY = "flamelab"  # the only key: safetensors writes several in no fixed order
OTHER_FORMAT_SUFFIXES = frozenset(
    ".onnx .ort .pt .pth .ckpt .torchscript .pkl .pickle .joblib .skops .h5 .hdf5 .keras .tflite .pb .gguf "  # noqa: SIM905
    ".mlmodel .mlpackage .engine .trt .pmml .npy .npz .mat .json .jsonl .yaml .yml .toml .xml .html .txt .md "
    ".py .pdf .csv .tsv .parquet .xlsx .zip .tar .gz".split()
).union(IMAGE_SUFFIXES, VIDEO_SUFFIXES)

Header = dict[str, Any]
Arrays = dict[str, np.ndarray]


def check_model_path(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Raise `InputError` if the suffix of `path` names another format, or `check_outputs` refuses it."""
    if path.suffix.lower() in OTHER_FORMAT_SUFFIXES:
        raise InputError(
            f"Cannot write {path}: a model is a safetensors file, not {path.suffix}. "
            f"Name it {path.with_suffix('.safetensors')}."
        )
    check_outputs([path], overwrite=overwrite, inputs=inputs)


def write_model_file(
    path: Path, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray], *, overwrite: bool = False
) -> None:
    """Write a model. Only with `overwrite` does it replace a file that flamelab did not write."""
    check_model_path(path, overwrite=overwrite)
    contiguous_arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    content = json.loads(json.dumps({**header, "format": FORMAT_VERSION}, allow_nan=False))
    content["checksum"] = _compute_checksum(content, contiguous_arrays)
    write_bytes(path, save(contiguous_arrays, {HEADER_KEY: json.dumps(content, sort_keys=True)}))


def read_model_file(path: Path) -> tuple[Header, Arrays]:
    """Return the header and arrays of `path`; raise `InputError` if it is corrupt or of a newer format."""
    if not path.is_file():
        raise InputError(redact_arguments(f"{path}: no such model file.", [str(path)]))
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[HEADER_KEY])
            is_newer = header["format"] > FORMAT_VERSION
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is corrupt, or is not a flamelab model file.") from error
    if is_newer:
        raise InputError(f"{path} has model format {header['format']} > {FORMAT_VERSION}. Upgrade flamelab.")
    if header.pop("checksum", None) != _compute_checksum(header, arrays):
        raise InputError(f"{path} is corrupt: its checksum does not match. Restore it, or train again.")
    return header, arrays


def _compute_checksum(header: Header, arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
