"""Full runs of `dvc repro` in a new copy of the project: on the demo, and on the real data."""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import get_data_directory, print_result
from benchmarks.workspace import REPOSITORY, Workspace
from fire.pipelines.flames.config import TuneConfig


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace(Path(directory), {})
        workspace.environment["FLAMELAB_CACHE"] = f"{directory}/cache"
        shutil.copy(REPOSITORY / "dvc.lock", workspace.directory)
        for bytecode_directory in list(workspace.directory.rglob("__pycache__")):
            shutil.rmtree(bytecode_directory)
        scenarios = {
            "demo, from a fresh clone": {},
            "demo, up to date": {},
            "demo, a search param changed": {"flames.tune.budget": 70},
        }
        if get_data_directory().is_dir() and "demo" not in sys.argv:
            scenarios |= {
                "real data": {
                    "data.root": str(get_data_directory()),
                    "flames.tune.budget": TuneConfig().budget,
                },
                "real data, up to date": {},
            }
        for scenario, overrides in scenarios.items():
            workspace.set_params(overrides)
            seconds, megabytes = workspace.measure_command("dvc", "repro")
            print_result(f"dvc repro: {scenario}", seconds=seconds, megabytes=round(megabytes))


if __name__ == "__main__":
    main()
