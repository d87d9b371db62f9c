import pytest
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import scale

from fire.models.twin_svc import TwinSVC
from fire.search import SwarmSearchCV, twin_ranges
from fire.tabular.examples import read_examples
from fire.tabular.tuning import tune_table
from fire.training.config import SearchConfig

pytestmark = pytest.mark.acceptance


@pytest.mark.parametrize(("name", "published"), [("sonar", 0.8462), ("heart-statlog", 0.8556)])
def test_search_matches_published_accuracy(real_data_directory, name, published):
    table, labels = read_examples(real_data_directory / "tables" / f"{name}.csv", "label")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = SwarmSearchCV(TwinSVC(), twin_ranges(table.shape[1]), budget=400, cv=folds)
    assert search.fit(scale(table), labels).best_score_ > published - 0.01


@pytest.mark.parametrize(("name", "min_accuracy"), [("wdbc", 0.94), ("tic-tac-toe", 0.95), ("vote", 0.92)])
def test_tune_table_held_out_accuracy(real_data_directory, name, min_accuracy):
    result = tune_table(
        real_data_directory / "tables" / f"{name}.csv", "label", SearchConfig(budget=60, folds=5)
    )
    assert result["test_accuracy"] > min_accuracy
