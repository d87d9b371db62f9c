"""Train, evaluate and predict with any pipeline. The CLI calls these functions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fire.inference.model import Model, SegmentationModel
from fire.io.inputs import (
    Input,
    InputSource,
    collect_inputs,
    escape_undecodable,
    get_input_paths,
    make_output_paths,
)
from fire.io.overwrite import check_outputs
from fire.pipelines.registry import get_pipeline, load_model
from fire.utils.config import merge_overrides, validate_config
from fire.utils.errors import InputError

MAX_SEED = 2**32 - 1
COLUMNS: dict[str, type] = {"file": str, "label": str, "score": float, "error": str}

Row = dict[str, Any]


def train(
    pipeline: str,
    data: str | Path,
    *,
    method: str | None = None,
    positive: str | None = None,
    seed: int = 0,
    params: Mapping[str, Any] | None = None,
    skip_unreadable: bool = False,
) -> Model:
    """Train a model on all files of a dataset outside its test split.

    Parameters
    ----------
    pipeline : str
        The name of a pipeline, such as "flames".
    data : str or Path
        The dataset directory.
    method : str, optional
        One of the pipeline's methods. The default is "yolo" for boxes, and "full" for the others.
    positive : str, optional
        The class whose probability is the score, if it is not the pipeline's default.
    seed : int, default 0
        The same data and seed give the same model.
    params : mapping, optional
        Overrides of the pipeline's section of params.yaml, such as `{"tune.budget": 50}`.
    skip_unreadable : bool, default False
        Skip unreadable files instead of raising `InputError`.

    Returns
    -------
    Model
        The trained model; `save` writes it to a file.
    """
    if not 0 <= seed <= MAX_SEED:
        raise InputError(f"`seed` must be in [0, {MAX_SEED}], got {seed}.")
    definition = get_pipeline(pipeline)
    method = definition.default_method if method is None else method
    overrides = {**(params or {}), "methods": [method], **({"positive": positive} if positive else {})}
    values = merge_overrides(overrides, definition.config_class().model_dump())
    config = validate_config(definition.config_class, values, pipeline)
    from fire import steps  # imports pandas, which prediction does not need

    options = steps.DatasetOptions(skip_unreadable=skip_unreadable)
    dataset = steps.prepare_dataset(definition, definition.load_dataset(Path(data), method), config, options)
    _, features = steps.extract_features(definition, dataset, config, options)
    return steps.train_model(definition, features[method], config, seed).model


def evaluate(
    model: Model | str | Path,
    data: str | Path,
    *,
    skip_unreadable: bool = False,
    flame_value: int | str | None = None,
) -> dict[str, Any]:
    """Evaluate a model on the test split of a dataset, or on all of a dataset that has none.

    Parameters
    ----------
    model : Model, str or Path
        A trained model, or its file.
    data : str or Path
        The dataset directory.
    skip_unreadable : bool, default False
        Skip unreadable files instead of raising `InputError`.
    flame_value : int or str, optional
        Overrides the model's `features.flame_value` for the ground-truth masks of this dataset.

    Returns
    -------
    dict
        The metrics, `overlaps_training` (whether the model trained on some of these files) and `generated`.
    """
    from fire import steps
    from fire.datasets.validation import detect_training_overlap

    model = load_model(model) if isinstance(model, str | Path) else model
    definition, method = get_pipeline(model.about["pipeline"]), model.about["method"]
    overrides = {} if flame_value is None else {"features.flame_value": flame_value}
    config = definition.restore_config(merge_overrides(overrides, model.about))
    options = steps.DatasetOptions(skip_unreadable=skip_unreadable, model=model)
    dataset = steps.prepare_dataset(definition, definition.load_dataset(Path(data)), config, options)
    dataset, features = steps.extract_features(definition, dataset, config, options)
    metrics = steps.evaluate_model(definition, model, dataset, features[method], config).metrics
    is_trained = method not in definition.training_free_methods
    has_overlap = is_trained and detect_training_overlap(dataset, model.about)
    return metrics | {"overlaps_training": has_overlap, "generated": dataset.is_generated}


def predict(
    model: Model | str | Path,
    inputs: InputSource | Iterable[InputSource],
    masks: str | Path | None = None,
    *,
    overwrite: bool = False,
) -> list[Row]:
    """Predict a label and a score for each input.

    Parameters
    ----------
    model : Model, str or Path
        A trained model, or its file.
    inputs : str, Path, array, or an iterable of these
        Files, directories, or RGB uint8 arrays of shape (height, width, 3).
    masks : str or Path, optional
        The directory into which a `masks` model writes each input's mask.
    overwrite : bool, default False
        Replace files in `masks` that flamelab did not write.

    Returns
    -------
    list of dict
        A row per input, with file, label, score and error. An unusable input has an error and no label.
        A `boxes` model adds `detections`: records of label, score, left, top, right and bottom, in pixels.
    """
    _, rows = generate_predictions(model, inputs, masks, overwrite=overwrite)
    return list(rows)


def generate_predictions(
    model: Model | str | Path,
    inputs: InputSource | Iterable[InputSource],
    masks: str | Path | None = None,
    *,
    overwrite: bool = False,
    table_path: Path | None = None,
) -> tuple[dict[str, type], Iterator[Row]]:
    """Check all outputs, including `table_path`, and return the columns and the lazy rows of `predict`."""
    model_paths = [Path(model)] if isinstance(model, str | Path) else []
    predictor = load_model(model) if isinstance(model, str | Path) else model
    pipeline = predictor.about["pipeline"]
    if masks and not isinstance(predictor, SegmentationModel):
        raise InputError(f"`masks` (--masks) requires a segmentation model, got a {pipeline} model.")
    items = collect_inputs(inputs, [get_pipeline(pipeline).media_type], [masks])
    valid_items = [item for item in items if not item.error]
    mask_paths = make_output_paths(valid_items, masks, ".png")
    input_paths = [*model_paths, *get_input_paths(items)]
    check_outputs([*mask_paths, table_path], overwrite=overwrite, inputs=input_paths)

    def predict_items(indices: Sequence[int]) -> Iterable[Mapping[str, Any]]:
        sources = [valid_items[index].source for index in indices]
        if masks and isinstance(predictor, SegmentationModel):
            return predictor.predict(sources, [mask_paths[index] for index in indices])
        return predictor.predict(sources)

    results = isolate_failures(predict_items, range(len(valid_items)))
    columns = COLUMNS | dict(get_pipeline(pipeline).extra_columns)
    return columns, assemble_rows(columns, items, {"image": results, "video": results})


def isolate_failures[Item](
    function: Callable[[Sequence[Item]], Iterable[Mapping[str, Any]]], items: Sequence[Item]
) -> Iterator[Row | Exception]:
    """Yield the result of `function` for each item, or the exception that the item causes.

    A failed batch is bisected. `InputError` propagates: `function` returns those that concern one item.
    """
    done_count = 0
    try:
        for result in function(items) if items else ():
            done_count += 1
            yield dict(result)
    except InputError:
        raise
    except Exception as error:
        remaining = items[done_count:]
        if len(items) == len(remaining) == 1:
            yield error
        else:
            yield from isolate_failures(function, remaining[: len(remaining) // 2])
            yield from isolate_failures(function, remaining[len(remaining) // 2 :])


def assemble_rows(
    columns: Iterable[str], items: Sequence[Input], results: dict[Any, Iterator[Row | Exception]]
) -> Iterator[Row]:
    """Yield a row per item: the item's error, or the next of the `results` for its media type."""
    for item in items:
        result = {"error": item.error} if item.error else next(results[item.media_type])
        yield make_row(columns, item.name, result)
    for iterator in results.values():
        next(iterator, None)  # exhausting it closes its progress bar and workers


def make_row(columns: Iterable[str], name: str, result: Row | Exception) -> Row:
    """Return `result` with all `columns`, and with text that is valid UTF-8."""
    if isinstance(result, Exception):
        result = {"error": f"{name}: {type(result).__name__}: {result}"}
    row = dict.fromkeys(columns) | result | {"file": escape_undecodable(name)}
    return row | {"error": row["error"] and escape_undecodable(row["error"])}
