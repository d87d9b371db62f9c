"""Speed and memory of rough sets: on FLAMELAB_DATA/tables/mushroom.csv, and on a million generated rows."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from joblib.externals.loky import ProcessPoolExecutor

from benchmarks.measure import FLAMELAB, get_data_directory, measure_command, measure_cpu_time, print_result
from fire.selection.rough_sets import DecisionTable
from fire.selection.selectors import RoughSetSelector
from fire.tabular.examples import read_examples

ROW_COUNT, COLUMN_COUNT = 1_000_000, 50


def compute_pandas_dependency(table: pd.DataFrame, columns: list[str]) -> float:
    blocks = table.groupby(columns, sort=False)["label"]
    return blocks.size().to_numpy() @ (blocks.nunique().to_numpy() == 1) / len(table)


def benchmark_mushroom() -> None:
    strings, labels = read_examples(get_data_directory() / "tables/mushroom.csv", "label")
    print_result(
        "search on mushroom", seconds=measure_cpu_time(lambda: RoughSetSelector().fit(strings, labels))
    )

    table, rng = DecisionTable(strings, labels), np.random.default_rng(0)
    subsets = [np.flatnonzero(rng.random(table.n_attributes) < 0.5).tolist() for _ in range(50)]
    seconds = measure_cpu_time(lambda: [table.compute_dependency(subset) for subset in subsets], 10)
    strings = strings.assign(label=labels)
    for kind, frame in (
        ("strings", strings),
        ("integer codes", strings.apply(lambda column: pd.factorize(column)[0])),
    ):

        def run_baseline(frame: pd.DataFrame = frame) -> list[float]:
            return [compute_pandas_dependency(frame, list(frame.columns[subset])) for subset in subsets]

        assert run_baseline() == [table.compute_dependency(subset) for subset in subsets]
        speedup = measure_cpu_time(run_baseline) / seconds
        print_result(
            f"dependency against groupby on {kind}",
            microseconds=1e6 * seconds / len(subsets),
            speedup=speedup,
        )


def write_large_table(path: Path, is_continuous: bool) -> None:
    """Write a table to `path` in which five of the columns determine the class."""
    rng = np.random.default_rng(0)
    columns = {
        f"x{index}": rng.random(ROW_COUNT)
        if is_continuous
        else rng.integers(4, size=ROW_COUNT, dtype=np.int8)
        for index in range(COLUMN_COUNT)
    }
    total = sum(columns[f"x{index}"] for index in range(0, COLUMN_COUNT, 10))
    table = pa.table({**columns, "label": (total > np.median(total)).astype(np.int8)})
    (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(table, path)


def benchmark_large_tables() -> None:
    for name in ("codes.parquet", "codes.csv", "measurements.parquet", "measurements.csv"):
        with TemporaryDirectory() as directory:
            path = Path(directory, name)
            # In another process, because a child inherits its parent's peak RSS.
            with ProcessPoolExecutor(1) as writer:
                writer.submit(write_large_table, path, name.startswith("measurements")).result()
            command = [FLAMELAB, "reduct", path, "--label", "label"]
            seconds, megabytes = measure_command(command)
        print_result(f"reduct of a million rows by 50, {name}", seconds=seconds, peak_mb=megabytes)


def main() -> None:
    benchmark_mushroom()
    benchmark_large_tables()


if __name__ == "__main__":
    main()
