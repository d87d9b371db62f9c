import numpy as np
import pandas as pd
import pytest

from fire.features.table import ROW_GROUP_SIZE, FeatureTable


@pytest.mark.parametrize("row_count", [0, 5, ROW_GROUP_SIZE, 2 * ROW_GROUP_SIZE + 1])
def test_parquet_round_trip(tmp_path, row_count):
    values = np.random.default_rng(0).random((row_count, 3), np.float32)
    index = pd.DataFrame({"file": [f"{row}.jpg" for row in range(row_count)]}, dtype=str)
    FeatureTable(index, ["a", "a_b", "c"], values, {"method": "full"}).write(tmp_path / "table.parquet")

    loaded = FeatureTable.read(tmp_path / "table.parquet")
    assert loaded.feature_names == ["a", "a_b", "c"]
    assert loaded.metadata == {"method": "full"}
    assert loaded.index["file"].tolist() == index["file"].tolist()
    assert np.array_equal(loaded.values, values)
    assert np.array_equal(pd.read_parquet(tmp_path / "table.parquet")[loaded.feature_names], values)
