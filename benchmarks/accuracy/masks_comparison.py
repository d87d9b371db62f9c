"""The paper's comparisons of segmenters and clusterers, from the evaluate stage on the real masks."""

import json
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measure import get_data_directory, print_result
from benchmarks.workspace import Workspace


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace(Path(directory), {"data.root": str(get_data_directory())})
        workspace.run_command("dvc", "repro", "masks-evaluate")
        output_directory = workspace.artifacts_directory / "masks"
        for table, condition in (("by_image_type", "view"), ("by_lighting", "lighting")):
            results = pd.read_parquet(output_directory / f"tables/{table}.parquet")
            for name, rows in results.groupby(condition, sort=False):
                print_result(str(name), **dict(zip(rows["method"], rows["mean_iou"], strict=True)))
        for row in pd.read_parquet(output_directory / "tables/clustering.parquet").to_dict("records"):
            print_result(row.pop("method"), **row)
        timings = json.loads((output_directory / "seconds.json").read_text())
        print_result("ms per image", **{row["method"]: 1e3 * row["seconds_per_picture"] for row in timings})


if __name__ == "__main__":
    main()
