import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from fire.evaluation.metrics import compute_classification_metrics, compute_confidence_interval


def test_metrics_match_analytic_values():
    y_true = np.array(["fire"] * 4 + ["other"] * 2)
    scores = np.array([0.9, 0.8, 0.7, 0.2, 0.6, 0.1])
    y_pred = np.where(scores > 0.5, "fire", "other")
    metrics = compute_classification_metrics(
        y_true, y_pred, np.c_[scores, 1 - scores], ["fire", "other"], "fire"
    )
    expected = {"accuracy": 4 / 6, "balanced_accuracy": 0.625, "precision": 0.75, "recall": 0.75, "f1": 0.75}
    assert metrics == pytest.approx(expected | {"auc": 7 / 8, "false_alarm_rate": 0.5}, abs=1e-6)


def test_auc_is_undefined_for_one_class():
    y_true = np.array(["other"] * 2)
    metrics = compute_classification_metrics(
        y_true, y_true, np.array([[0.1, 0.9]] * 2), ["fire", "other"], "fire"
    )
    assert metrics["auc"] is None
    assert metrics["recall"] is None
    assert metrics["false_alarm_rate"] == 0


def test_interval_of_independent_rows_matches_wilson():
    wilson = binomtest(850, 1000).proportion_ci(method="wilson")
    assert compute_confidence_interval(np.arange(1000) < 850, np.arange(1000)) == pytest.approx(
        tuple(wilson), abs=1e-4
    )


def test_duplicates_within_groups_do_not_narrow_interval():
    is_correct, groups = np.arange(20) < 15, np.arange(20)
    assert compute_confidence_interval(is_correct.repeat(50), groups.repeat(50)) == pytest.approx(
        compute_confidence_interval(is_correct, groups)
    )


@pytest.mark.parametrize("seed", range(20))
def test_metrics_match_scikit_learn(seed):
    rng, classes = np.random.default_rng(seed), ["a", "b", "c", "d"]
    y_true, y_pred = rng.choice(classes[: rng.integers(2, 5)], 40), rng.choice(classes[seed % 3 :], 40)
    y_score = rng.random((40, 4)).round(1)
    positive = "b" if seed % 2 else None
    scored_classes = [positive] if positive else sorted(set(y_true))
    expected = precision_recall_fscore_support(
        y_true, y_pred, labels=scored_classes, average="macro", zero_division=np.nan
    )
    expected_auc = np.mean(
        [roc_auc_score(y_true == name, y_score[:, classes.index(name)]) for name in scored_classes]
    )
    metrics = compute_classification_metrics(y_true, y_pred, y_score, classes, positive)
    actual = [
        np.nan if metrics[name] is None else metrics[name] for name in ("precision", "recall", "f1", "auc")
    ]
    assert actual == pytest.approx([*expected[:3], expected_auc], abs=1e-6, nan_ok=True)
