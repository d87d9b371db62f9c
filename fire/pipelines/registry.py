"""The list of pipelines, and the only lookup by name."""

from __future__ import annotations  # inspect.signature would fail on names imported only for typing

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fire.utils.errors import InputError, format_suggestion

if TYPE_CHECKING:
    from fire.inference.model import Model
    from fire.pipelines.base import Pipeline

# Import paths rather than classes, so that a command loads only the pipeline that it uses.
PIPELINE_CLASSES = {
    "flames": "fire.pipelines.flames.pipeline:FlamesPipeline",
    "clips": "fire.pipelines.clips.pipeline:ClipsPipeline",
    "masks": "fire.pipelines.masks.pipeline:MasksPipeline",
    "bottles": "fire.pipelines.bottles.pipeline:BottlesPipeline",
    "shapes": "fire.pipelines.shapes.pipeline:ShapesPipeline",
    "boxes": "fire.pipelines.boxes.pipeline:BoxesPipeline",
}


def get_pipeline(name: str) -> Pipeline[Any, Any]:
    """Return the pipeline registered as `name`, or raise `InputError`."""
    if name not in PIPELINE_CLASSES:
        raise InputError(f"Unknown pipeline {name!r}. {format_suggestion(name, PIPELINE_CLASSES)}")
    return resolve_name(PIPELINE_CLASSES[name])()


def load_model(path: str | Path) -> Model:
    """Load a model of any pipeline. This executes no code from the file and imports no scikit-learn.

    Parameters
    ----------
    path : str or Path
        A model file, as written by `Model.save`.

    Raises
    ------
    InputError
        If the file is missing, damaged or of a newer format.
    """
    from fire.io.serialization import read_model_file

    header, arrays = read_model_file(Path(path))
    return get_pipeline(header["about"]["pipeline"]).restore_model(header, arrays)
