"""Each feature through each interface, at the demo's size and at ten times that, against a baseline script.

The inputs are generated from a seed that nothing else uses. Every run starts with an empty feature cache.
Name features to run only those: `python -m benchmarks.interfaces flames tables`.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import print_result
from benchmarks.process_tree import measure_process_tree
from benchmarks.workspace import REPOSITORY, Workspace
from fire.io.video import read_frames
from fire.io.video_writer import write_video
from fire.pipelines.registry import PIPELINE_CLASSES, get_pipeline

PIPELINES = [name for name in PIPELINE_CLASSES if "full" in get_pipeline(name).methods]
SEED = 90_731
SCALES = (1, 10)
CAMERA_SIDE, CAMERA_RATE = 1280, 30
BASELINE_COMMAND = ("python", "-m", "benchmarks.plain_scripts")
# The first call loads the libraries, which a program does only once.
API_SCRIPT = """
import os, sys, time, fire
call = lambda data: {call}
call({warmup_data!r})
os.environ["FLAMELAB_CACHE"] += "-timed"
start = time.perf_counter()
call({data!r})
print(time.perf_counter() - start)
"""


class Harness:
    """Measure commands and API calls in a temporary workspace, each with empty caches."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.workspace = Workspace(directory, {f"{name}.methods": ["full"] for name in PIPELINES})
        self.workspace.environment |= {"PYTHONPATH": str(REPOSITORY), "FLAMELAB_CACHE": f"{directory}/cache"}

    def clear_caches(self) -> None:
        outputs = (self.workspace.directory / ".dvc/cache", self.workspace.artifacts_directory)
        for directory in (*outputs, *self.directory.glob("cache*")):
            shutil.rmtree(directory, ignore_errors=True)

    def measure_command(self, *command: object) -> tuple[float, float]:
        self.clear_caches()
        return self.workspace.measure_command(*command)

    def measure_deployment(self, name: str) -> tuple[float, float]:
        self.clear_caches()
        return self.workspace.measure_deployment(name)

    def measure_call(self, call: str, warmup_data: Path, data: Path) -> tuple[float, float]:
        """Measure the Python expression `call` on `data`, after evaluating it once on `warmup_data`."""
        self.clear_caches()
        script, outputs = API_SCRIPT.format(call=call, warmup_data=str(warmup_data), data=str(data)), []
        _, megabytes = measure_process_tree(
            lambda: outputs.append(self.workspace.run_command("python", "-c", script))
        )
        return float(outputs[0].split()[-1]), megabytes

    def generate_dataset(self, pipeline: str, file_count: int) -> tuple[Path, Path]:
        """Return a synthetic dataset's directory, and the path of its manifest for the baseline script."""
        definition, directory = get_pipeline(pipeline), self.directory / f"{pipeline}-{file_count}"
        if not directory.exists():
            definition.generate_dataset(directory, file_count, SEED)
        dataset = definition.load_dataset(directory)
        paths = {column: dataset.get_paths(column) for column in dataset.manifest.filter(["file", "mask"])}
        dataset.manifest.assign(**paths).to_csv(directory.with_suffix(".csv"))
        return directory, directory.with_suffix(".csv")


def print_comparison(title: str, baseline: tuple[float, float], **interfaces: tuple[float, float]) -> None:
    for name, (seconds, megabytes) in {"baseline script": baseline, **interfaces}.items():
        print_result(
            f"{title}: {name}", seconds=seconds, megabytes=round(megabytes), speedup=baseline[0] / seconds
        )


def time_pipeline(harness: Harness, pipeline: str) -> None:
    """Time each interface; `dvc` runs up to the tune stage, and `prefect` also evaluates and compares."""
    warmup_data, _ = harness.generate_dataset(pipeline, 12)
    harness.measure_command(
        "flamelab", "train", pipeline, warmup_data, "--out", "model"
    )  # compiles the kernels
    for scale in SCALES:
        file_count = scale * get_pipeline(pipeline).demo_file_count
        data, manifest_path = harness.generate_dataset(pipeline, file_count)
        harness.workspace.set_params({"data.root": str(data.parent), f"data.{pipeline}": data.name})
        baseline = harness.measure_command(*BASELINE_COMMAND, "train", manifest_path, "baseline")
        print_comparison(
            f"train {pipeline}, {file_count} files",
            baseline,
            python=harness.measure_call(f"fire.train({pipeline!r}, data)", warmup_data, data),
            command=harness.measure_command("flamelab", "train", pipeline, data, "--out", "model"),
            dvc=harness.measure_command("dvc", "repro", f"{pipeline}-tune"),
            prefect=harness.measure_deployment(pipeline),
        )
        subdirectory = "images" if pipeline == "masks" else ""
        baseline = harness.measure_command(*BASELINE_COMMAND, "predict", "baseline", manifest_path)
        print_comparison(
            f"predict {pipeline}, {file_count} files",
            baseline,
            python=harness.measure_call(
                "fire.predict('model', data)", warmup_data / subdirectory, data / subdirectory
            ),
            command=harness.measure_command("flamelab", "predict", "model", data / subdirectory),
        )
        print_comparison(
            f"evaluate {pipeline}, {file_count} files",
            baseline,
            python=harness.measure_call("fire.evaluate('model', data)", warmup_data, data),
            command=harness.measure_command("flamelab", "evaluate", "model", data),
        )
        if pipeline in ("flames", "clips"):
            print_comparison(
                f"detect {pipeline}, {file_count} files",
                baseline,
                python=harness.measure_call("fire.detect(data)", warmup_data, data),
                command=harness.measure_command("flamelab", "detect", data),
            )
    if pipeline == "clips":
        time_camera_clips(harness)


def time_camera_clips(harness: Harness, file_count: int = 16) -> None:
    """Time `detect` on copies of the synthetic 128x96 clips at a camera's resolution and frame rate."""
    warmup_data, manifest_path = harness.generate_dataset("clips", file_count)
    manifest = pd.read_csv(manifest_path)
    copy_paths = [harness.directory / "camera" / f"{index}.mp4" for index in range(file_count)]
    for file, copy_path in zip(manifest["file"], copy_paths, strict=True):
        frames = [frame.to_rgb(CAMERA_SIDE) for frame in read_frames(Path(file))]
        write_video(copy_path, (frame for frame in frames for _ in range(2)), CAMERA_RATE)
    manifest.assign(file=copy_paths).to_csv(harness.directory / "camera.csv")
    print_comparison(
        f"detect clips, {file_count} files at camera size",
        harness.measure_command(*BASELINE_COMMAND, "predict", "baseline", harness.directory / "camera.csv"),
        python=harness.measure_call("fire.detect(data)", warmup_data, copy_paths[0].parent),
        command=harness.measure_command("flamelab", "detect", copy_paths[0].parent),
    )


def time_tables(harness: Harness) -> None:
    rng = np.random.default_rng(SEED)
    for scale in SCALES:
        features = rng.normal(size=(500 * scale, 12))
        noisy_labels = (
            features[:, 0] * features[:, 1] + features[:, 2] + rng.normal(0, 0.5, len(features)) > 0
        )
        codes = rng.integers(0, 4, (10_000 * scale, 25))
        for command, values, labels in (
            ("tune", features, noisy_labels),
            ("reduct", codes, codes[:, :5].sum(axis=1) > 7),
        ):
            table_path = harness.directory / f"{command}.csv"
            pd.DataFrame(values).add_prefix("column_").assign(label=labels).to_csv(table_path, index=False)
            print_comparison(
                f"{command}, {len(values)} rows",
                harness.measure_command(*BASELINE_COMMAND, command, table_path),
                command=harness.measure_command("flamelab", command, table_path, "--label", "label"),
            )


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        harness = Harness(Path(directory))
        for feature in sys.argv[1:] or (*PIPELINES, "tables"):
            time_tables(harness) if feature == "tables" else time_pipeline(harness, feature)


if __name__ == "__main__":
    main()
