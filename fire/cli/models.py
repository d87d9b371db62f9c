"""The commands `train`, `predict` and `evaluate`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fire.cli.options import AsJson, MasksDirectory, OutputTable, Overwrite, emit_rows
from fire.io.parquet import check_table_suffix
from fire.pipelines.registry import PIPELINE_CLASSES

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
DatasetDirectory = Annotated[
    Path, Argument(metavar="DATA", help="A dataset directory: a subdirectory per class, or a manifest.csv.")
]
SkipUnreadable = Annotated[bool, Option("--skip-unreadable", help="List and skip unreadable files.")]


def train(
    pipeline: Annotated[str, Argument(metavar="PIPELINE", help=f"One of {', '.join(PIPELINE_CLASSES)}.")],
    data: DatasetDirectory,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    method: Annotated[
        str | None, Option(metavar="NAME", help="Such as paper or hybrid. Default: full; yolo for boxes.")
    ] = None,
    positive: Annotated[str | None, Option(metavar="NAME", help="The positive class, if not fire.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The same data and seed give the same model.")] = 0,
    recall: Annotated[float | None, Option(metavar="RATE", help="Select the threshold by recall.")] = None,
    false_alarm_rate: Annotated[
        float | None, Option(metavar="RATE", help="Select the threshold by false positive rate.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a param, as in tune.budget=50.")
    ] = None,
    skip_unreadable: SkipUnreadable = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on a dataset of labelled images or videos."""
    from fire import api
    from fire.io.serialization import check_model_path
    from fire.io.yaml_files import parse_assignments

    check_model_path(out, overwrite=overwrite, inputs=_list_dataset_files(data))
    overrides = parse_assignments(assignments or [])
    params = {key.removeprefix(f"{pipeline}."): value for key, value in overrides.items()}
    targets = {"tune.threshold.recall": recall, "tune.threshold.false_alarm_rate": false_alarm_rate}
    params |= {key: rate for key, rate in targets.items() if rate is not None}
    model = api.train(
        pipeline,
        data,
        method=method,
        positive=positive,
        seed=seed,
        params=params,
        skip_unreadable=skip_unreadable,
    )
    model.save(out, overwrite=overwrite)
    method, file_count = model.about["method"], model.about["training_files"]
    print(f"Wrote {out}: {pipeline}, method {method}, from {file_count} files.")
    for file in model.about["skipped_files"]:
        print(f"Skipped {file}")


def _list_dataset_files(directory: Path) -> Iterator[Path]:
    """Yield `directory` and its media files; lazily, as they are needed only if the output exists."""
    from fire.io.files import list_directory

    yield directory
    yield from (directory / name for name in list_directory(directory, ["image", "video"]).files)


def predict(
    model: ModelFile,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Files or directories.")],
    out: OutputTable = None,
    masks: MasksDirectory = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict a label and a score for each file with a trained model."""
    from fire.api import generate_predictions

    if out:
        check_table_suffix(out)
    emit_rows(*generate_predictions(model, inputs, masks, overwrite=overwrite, table_path=out), out)


def evaluate(
    model: ModelFile,
    data: DatasetDirectory,
    as_json: AsJson = False,
    skip_unreadable: SkipUnreadable = False,
    flame_value: Annotated[
        str | None, Option(metavar="VALUE", help="The flame's class name, mask value or color.")
    ] = None,
) -> None:
    """Evaluate a model on a labelled dataset, or on its test split if it has one."""
    from fire import api

    metrics = api.evaluate(model, data, skip_unreadable=skip_unreadable, flame_value=flame_value)
    print(json.dumps(metrics, indent=2) if as_json else "\n".join(_format_metrics(metrics)))


def _format_metrics(metrics: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            yield from _format_metrics(value, f"{prefix}{name}.")
        else:
            text = f"{value:.4f}" if isinstance(value, float) else "undefined" if value is None else value
            yield f"{prefix + name:<26} {text}"
