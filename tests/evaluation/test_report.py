import numpy as np
import pandas as pd

from fire.evaluation.classification import collect_worst_errors
from fire.evaluation.plots import summarize_predictions
from fire.evaluation.report import write_report
from fire.io.parquet import write_json, write_parquet

MARKUP = "<img src=x onerror=alert(1)>{{ 7 * 7 }}"


def test_report_escapes_markup_in_names(tmp_path):
    directory, classes = tmp_path / "flames", ["$x^$ 火", MARKUP]
    manifest = pd.DataFrame(
        {"file": ["a.jpg", f"{MARKUP}.jpg"], "label": classes, "group": ["a", "b"], "split": "test"}
    )
    predictions = manifest.assign(
        method="full", predicted=classes[0], score=0.2, correct=[True, False], true_probability=0.2
    )
    write_parquet(directory / "manifest.parquet", manifest)
    write_parquet(directory / "predictions.parquet", predictions, {"generated": False})
    write_parquet(
        directory / "mistakes.parquet",
        collect_worst_errors(predictions, tmp_path, lambda *_: np.zeros((9, 9, 3), np.uint8)).assign(
            method="full"
        ),
    )
    write_json(directory / "metrics.json", {"full": {"accuracy": 0.5, "auc": None}})
    summarize_predictions(predictions, classes, None, {}).write(directory, False)

    write_report(tmp_path, tmp_path / "report.html", {"flames": ("Flame recognition", "accuracy")})
    page = (tmp_path / "report.html").read_text()
    assert "<img src=x" not in page
    assert "&lt;img src=x onerror=alert(1)&gt;{{ 7 * 7 }}.jpg" in page
    assert "This data is generated" not in page
    assert "2 files in 2 groups" in page
    assert "Too few test groups" in page
    assert "Worst errors of full" in page
