import pytest
from sklearn.utils.estimator_checks import check_estimator

from fire.models import ELM, PNN, BisectingGranularKMeans, KernelELM, TwinSVC
from fire.search import SwarmSearchCV
from fire.selection import ChaoticGASelector, RoughSetSelector

ESTIMATORS = [
    TwinSVC(),
    KernelELM(),
    ELM(),
    PNN(),
    BisectingGranularKMeans(),
    SwarmSearchCV(TwinSVC(), {"c1": (0.25, 4)}, budget=3, cv=2, n_jobs=1),
    RoughSetSelector(),
    ChaoticGASelector(),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_estimator_passes_sklearn_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 30
    failures = [result for result in results if result["status"] not in ("passed", "skipped")]
    assert {failure["check_name"]: failure["exception"] for failure in failures} == {}
