"""The feature table of one method, and its Parquet file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fire.io.parquet import read_metadata, write_row_groups

INDEX_COLUMNS = (
    "file",
    "label",
    "group",
    "split",
    "start",
    "boxes",
    "crowd_boxes",
    "unlabelled_classes",
    "jpeg",
)
ROW_GROUP_SIZE = 2**14  # written and read at a time, so that a wide table is never copied whole


@dataclass(frozen=True)
class FeatureTable:
    """One row of features per image, video window or sampled pixel.

    Parameters
    ----------
    index : DataFrame
        Each row's `file`, `group` and `split`; also `label` for classification, and `start` (seconds)
        for windows. A detector learns its features, so its rows have the annotations and a `jpeg`.
    feature_names : list of str
    values : ndarray of shape (row_count, feature_count), float32
    metadata : dict
        `pipeline`, `method`, `features` (their config), `positive` and the dataset's provenance. A model
        that is trained on the table inherits it.
    """

    index: pd.DataFrame
    feature_names: list[str]
    values: np.ndarray
    metadata: dict[str, Any]

    @property
    def method(self) -> str:
        """The method that computed the features."""
        return self.metadata["method"]

    @property
    def positive(self) -> str | None:
        """The positive class, if any."""
        return self.metadata["positive"]

    @property
    def labels(self) -> np.ndarray:
        """The class of each row."""
        return self.index["label"].to_numpy(str)

    @property
    def groups(self) -> np.ndarray:
        """The group of each row."""
        return self.index["group"].to_numpy(object)

    def select(self, rows: Any) -> FeatureTable:
        """Return the table of `rows`, which are row indices or a boolean mask."""
        rows = np.asarray(rows)
        return replace(self, index=self.index.iloc[rows].reset_index(drop=True), values=self.values[rows])

    def select_training(self) -> FeatureTable:
        """Return the rows outside the test split."""
        is_training = self.index["split"] != "test"
        return self if is_training.all() else self.select(is_training)

    def select_test(self) -> FeatureTable:
        """Return the rows of the test split."""
        return self.select(self.index["split"] == "test")

    def write(self, path: Path) -> None:
        """Write the table to the Parquet file `path`."""
        index_arrays = [pa.array(self.index[name]) for name in self.index]

        def build_row_group(start: int) -> pa.Table:
            rows = slice(start, start + ROW_GROUP_SIZE)
            arrays = [*(array[rows] for array in index_arrays), *np.ascontiguousarray(self.values[rows].T)]
            return pa.table(arrays, [*self.index.columns, *self.feature_names])

        write_row_groups(
            path, map(build_row_group, range(0, len(self.values) or 1, ROW_GROUP_SIZE)), self.metadata
        )

    @classmethod
    def read(cls, path: Path) -> FeatureTable:
        """Read the table that `write` stored in `path`."""
        with pq.ParquetFile(path) as file:
            index_names = [name for name in file.schema_arrow.names if name in INDEX_COLUMNS]
            feature_names = file.schema_arrow.names[len(index_names) :]
            values, start = np.empty((file.metadata.num_rows, len(feature_names)), np.float32), 0
            for group_index in range(file.num_row_groups):
                group = file.read_row_group(group_index, feature_names)
                values[start : start + len(group)] = np.array(
                    [column.to_numpy() for column in group.columns]
                ).T
                start += len(group)
            return cls(file.read(index_names).to_pandas(), feature_names, values, read_metadata(path))
