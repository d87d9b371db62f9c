"""The stages of dvc.yaml, shared by all pipelines.

Each takes the params that dvc.yaml declares for it, and imports the libraries that only it needs.
"""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from fire import steps
from fire.datasets.dataset import Dataset
from fire.features.table import FeatureTable
from fire.inference.model import Model
from fire.io.atomic import write_bytes
from fire.io.files import GENERATED_MARKER, hash_file
from fire.io.parquet import write_json, write_parquet
from fire.pipelines.base import ReportInputs
from fire.pipelines.registry import PIPELINE_CLASSES, get_pipeline, load_model
from fire.utils.parallel import parallel_map
from fire.utils.paths import ARTIFACTS_DIRECTORY
from flows.inputs import (
    FINGERPRINTS_DIRECTORY,
    drop_ignored_files,
    get_checksum_path,
    read_stage_definitions,
    update_fingerprint,
    write_checksum,
    write_fingerprint,
)
from flows.orchestration import publish_artifacts, run_step
from flows.params import DEMO_DIRECTORY, Params, get_dataset_directory, get_pipeline_config

logger = logging.getLogger(__name__)

DIRECTORY_MARKER = ".keep"  # an output that creates its directory, for a dep that may have no other file
GENERATED_NOTE = b"flamelab generated these files. Metrics on them are no evidence of accuracy.\n"


def generate_demo(params: Params) -> None:
    """Generate a small synthetic dataset for each pipeline."""

    def generate_dataset(name: str) -> None:
        get_pipeline(name).generate_dataset(
            DEMO_DIRECTORY / name, params["demo"][name], params["demo"]["seed"]
        )
        write_bytes(DEMO_DIRECTORY / name / GENERATED_MARKER, GENERATED_NOTE)

    list(parallel_map(generate_dataset, PIPELINE_CLASSES, threads=True))


def fingerprint_dataset(pipeline: str, params: Params) -> None:
    """Record the state of a dataset that has files outside its directory."""
    if params.get(f"{pipeline}.methods") == []:
        write_bytes(FINGERPRINTS_DIRECTORY / pipeline / ".sha256", b"")
    else:
        write_fingerprint(pipeline, _load_dataset(pipeline, params), _get_base_path(pipeline, params))


def checksum_dataset(pipeline: str, method: str, params: Params) -> None:
    """Record the content of an optional pipeline's dataset; without methods, no stage depends on it."""
    write_checksum(pipeline, method, _load_dataset(pipeline, params))


def extract_features(pipeline: str, params: Params) -> None:
    """Validate, group and split the dataset, and write its manifest and each method's feature table."""
    definition, directory = get_pipeline(pipeline), ARTIFACTS_DIRECTORY / pipeline
    config, base_path = get_pipeline_config(definition, params), _get_base_path(pipeline, params)
    dataset = _load_dataset(pipeline, params) if config.methods else None
    update_fingerprint(pipeline, get_dataset_directory(pipeline, params), dataset, base_path)
    # DVC keeps the outputs of a `foreach` item that was removed.
    for method in set(definition.methods) - set(config.methods):
        get_checksum_path(pipeline, method).unlink(missing_ok=True)
        for path in (*directory.glob(f"models/{method}.safetensors"), *directory.glob(f"tuning/{method}-*")):
            path.unlink()
    if config.allows_no_methods:
        _write_placeholders(f"{pipeline}-features", only_markers=dataset is not None)
    if dataset is None:
        return
    base_metadata = {"base_sha256": hash_file(base_path)} if base_path else {}  # makes the tune stages stale
    options = steps.DatasetOptions(params["split.test_share"], params["seed"], params["data.skip_unreadable"])
    dataset = run_step("Prepare dataset", steps.prepare_dataset, definition, dataset, config, options)
    dataset, tables = run_step(
        "Extract features", steps.extract_features, definition, dataset, config, options
    )
    write_parquet(directory / "manifest.parquet", dataset.manifest, {"generated": dataset.is_generated})
    for method, features in tables.items():
        features.metadata.update(base_metadata)
        features.write(directory / "features" / f"{method}.parquet")


def discretize_features(pipeline: str, params: Params) -> None:
    """Learn bin edges on the training rows, and write each method's decision table."""
    definition = get_pipeline(pipeline)
    config = get_pipeline_config(definition, params)
    for method in config.methods:
        features = _read_features(pipeline, method)
        tables = run_step(f"Discretize {method}", definition.discretize_features, features, config)
        _write_tables(ARTIFACTS_DIRECTORY / pipeline / "discretize", method, tables)


def tune_model(pipeline: str, method: str, params: Params) -> None:
    """Tune and fit one method on the training rows, and write its model and tuning history."""
    definition, directory = get_pipeline(pipeline), ARTIFACTS_DIRECTORY / pipeline
    config = get_pipeline_config(definition, params)
    result = run_step(
        f"Train {method}",
        steps.train_model,
        definition,
        _read_features(pipeline, method),
        config,
        params["seed"],
    )
    result.model.save(directory / "models" / f"{method}.safetensors", overwrite=True)
    _write_tables(directory / "tuning", method, result.tables)


def evaluate_models(pipeline: str, params: Params) -> None:
    """Evaluate each model on the test split, and write predictions, metrics, tables and plots."""
    if not params[f"{pipeline}.methods"]:
        _write_placeholders(f"{pipeline}-evaluate")
        return
    definition, directory = get_pipeline(pipeline), ARTIFACTS_DIRECTORY / pipeline
    config, inputs = get_pipeline_config(definition, params), _read_report_inputs(pipeline, params)
    for method, features in inputs.features.items():
        model = inputs.models[method] = load_model(directory / "models" / f"{method}.safetensors")
        inputs.tuning_tables[method] = _read_tables(directory / "tuning", method)
        arguments = (definition, model, inputs.dataset, features, config, directory)
        inputs.results[method] = run_step(f"Evaluate {method}", steps.evaluate_model, *arguments)
    for name in next(iter(inputs.results.values())).tables:
        write_parquet(
            directory / f"{name}.parquet",
            inputs.concat_tables(name),
            {"generated": inputs.dataset.is_generated},
        )
    write_json(
        directory / "metrics.json", {method: result.metrics for method, result in inputs.results.items()}
    )
    section = definition.summarize_results(inputs, directory)
    if not definition.has_compare_stage:
        section |= run_step("Compare methods", definition.compare_methods, inputs, config, params["seed"])
    section.write(directory, inputs.dataset.is_generated)
    publish_artifacts(directory)


def compare_methods(pipeline: str, params: Params) -> None:
    """Reproduce the paper's comparison."""
    definition, directory = get_pipeline(pipeline), ARTIFACTS_DIRECTORY / pipeline / "compare"
    config, inputs = get_pipeline_config(definition, params), _read_report_inputs(pipeline, params)
    section = run_step("Compare methods", definition.compare_methods, inputs, config, params["seed"])
    section.write(directory, inputs.dataset.is_generated)
    publish_artifacts(directory)


def build_report(params: Params) -> None:
    """Write one HTML page for all evaluated pipelines."""
    from fire.evaluation.report import write_report

    pipelines = {name: get_pipeline(name) for name in PIPELINE_CLASSES}
    headings = {name: (pipeline.description, pipeline.primary_metric) for name, pipeline in pipelines.items()}
    write_report(ARTIFACTS_DIRECTORY, ARTIFACTS_DIRECTORY / "report.html", headings)
    logger.info("Wrote %s", ARTIFACTS_DIRECTORY / "report.html")


STAGES: dict[str, Callable[..., None]] = {
    "demo": generate_demo,
    "fingerprint": fingerprint_dataset,
    "checksum": checksum_dataset,
    "features": extract_features,
    "discretize": discretize_features,
    "tune": tune_model,
    "evaluate": evaluate_models,
    "compare": compare_methods,
    "report": build_report,
}


def _load_dataset(pipeline: str, params: Params) -> Dataset:
    return drop_ignored_files(get_pipeline(pipeline).load_dataset(get_dataset_directory(pipeline, params)))


def _get_base_path(pipeline: str, params: Params) -> Path | None:
    return Path(base) if (base := params.get(f"{pipeline}.tune.base")) else None


def _write_placeholders(stage: str, only_markers: bool = False) -> None:
    """Write the outputs of `stage` without content, since DVC fails on a missing output or dep."""
    definition = read_stage_definitions()[stage]
    for path in map(Path, [*definition["outs"], *definition.get("metrics", [])]):
        if path.name == DIRECTORY_MARKER:
            write_bytes(path, b"\n")  # DVC warns about empty files and directories
        elif only_markers:
            continue
        elif path.suffix == ".json":
            write_json(path, {})
        elif path.suffix == ".parquet":
            write_parquet(path, pd.DataFrame({"file": []}, dtype=str))
        else:
            write_bytes(path / DIRECTORY_MARKER, b"\n")


def _read_features(pipeline: str, method: str) -> FeatureTable:
    return FeatureTable.read(ARTIFACTS_DIRECTORY / pipeline / "features" / f"{method}.parquet")


def _read_report_inputs(pipeline: str, params: Params) -> ReportInputs[Model]:
    path = get_dataset_directory(pipeline, params)
    manifest = pd.read_parquet(ARTIFACTS_DIRECTORY / pipeline / "manifest.parquet")
    features = {method: _read_features(pipeline, method) for method in params[f"{pipeline}.methods"]}
    return ReportInputs(Dataset(path.parent if path.is_file() else path, manifest), features)


def _write_tables(directory: Path, method: str, tables: Mapping[str, pd.DataFrame]) -> None:
    for name, table in tables.items():
        write_parquet(directory / f"{method}-{name}.parquet", table)


def _read_tables(directory: Path, method: str) -> dict[str, pd.DataFrame]:
    paths = sorted(directory.glob(f"{method}-*.parquet"))
    return {path.stem.removeprefix(f"{method}-"): pd.read_parquet(path) for path in paths}
