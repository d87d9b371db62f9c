"""Plots treat class names as text, and leave Matplotlib's global state alone."""

import subprocess
import sys

import numpy as np

from fire.evaluation.plots import plot_confusion
from fire.evaluation.results import ReportSection


def test_importing_plots_keeps_rc_params():
    code = (
        "import matplotlib; keys = 'text.parse_math', 'axes.spines.top'; import fire.evaluation.plots;"
        "print(*(matplotlib.rcParams[key] == matplotlib.rcParamsDefault[key] for key in keys))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "True"]


def test_class_name_with_dollar_signs_is_not_parsed_as_math(tmp_path):
    labels = np.array([r"$\invalid{$", "other"])
    figure = plot_confusion(labels, {"full": labels}, labels.tolist())
    ReportSection(figures={"confusion": figure}).write(tmp_path, is_generated=False)
    assert (tmp_path / "plots/confusion.png").read_bytes().startswith(b"\x89PNG")
