"""The UCI tables that the twin SVM's benchmarks use."""

import numpy as np
import pandas as pd

from benchmarks.measure import get_data_directory
from fire.tabular.examples import read_examples


def load_table(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the unscaled features of the table `name`, with text one-hot encoded, and its labels."""
    table, labels = read_examples(get_data_directory() / "tables" / f"{name}.csv", "label")
    return pd.get_dummies(table).fillna(table.median(numeric_only=True)).to_numpy(float), labels
