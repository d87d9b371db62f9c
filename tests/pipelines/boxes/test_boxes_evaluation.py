"""Box metrics against values computed by hand."""

import json

import numpy as np
import pandas as pd
import pytest

from fire.pipelines.boxes.annotations import parse_annotations
from fire.pipelines.boxes.evaluation import DETECTION_TYPES, evaluate_boxes

CLASSES = ["fire", "smoke"]
BOX, OTHER_BOX = [0, 0, 10, 10], [50, 50, 60, 60]


def parse_boxes(images, unlabelled="", label=""):
    rows = {"label": label, "boxes": list(map(json.dumps, images)), "unlabelled_classes": unlabelled}
    return parse_annotations(pd.DataFrame(rows), CLASSES)


def evaluate_records(annotations, records, crowds=()):
    detections = pd.DataFrame(records, columns=list(DETECTION_TYPES)).astype(DETECTION_TYPES)
    return evaluate_boxes(annotations, detections, CLASSES, np.arange(len(annotations)), crowds)


def test_average_precision_of_a_ranking():
    records = [(0, "fire", 0.9, *BOX), (0, "fire", 0.8, *BOX), (1, "fire", 0.7, *BOX)]
    result = evaluate_records(parse_boxes([[["fire", *BOX]], [["fire", *BOX], ["smoke", *BOX]]]), records)
    expected = (51 * 1 + 50 * 2 / 3) / 101  # the precision at 101 recall levels; the duplicate is false
    assert result.metrics["classes"]["fire"]["ap50"] == pytest.approx(expected, abs=1e-6)
    assert result.metrics["classes"]["smoke"]["ap50"] == 0
    assert result.metrics["map50"] == pytest.approx(expected / 2, abs=1e-6)
    assert (result.metrics["map50_low"], result.metrics["map50_high"]) == (result.metrics["map50"], 1)
    assert result.tables["detections"]["is_match"].tolist() == [True, False, True]


def test_map50_95_averages_over_iou_thresholds():
    metrics = evaluate_records(parse_boxes([[["fire", *BOX]]]), [(0, "fire", 0.9, 0, 0, 10, 7.2)]).metrics
    assert (metrics["map50"], metrics["map50_95"]) == (1, 0.5)  # an IoU of 0.72 passes 5 of 10 thresholds


@pytest.mark.parametrize(("unlabelled", "expected"), [("", 0.5), ("other;Smoke", 1)])
def test_unlabelled_class_is_ignored_in_that_image(unlabelled, expected):
    annotations = parse_boxes([[["smoke", *BOX]], []], ["", unlabelled])
    assert (
        evaluate_records(annotations, [(1, "smoke", 0.9, *BOX), (0, "smoke", 0.8, *BOX)]).metrics["map50"]
        == expected
    )


def test_detection_in_a_crowd_is_ignored():
    records = [(0, "fire", 0.9, *OTHER_BOX), (0, "fire", 0.8, *BOX)]
    result = evaluate_records(
        parse_boxes([[["fire", *BOX]]]), records, parse_boxes([[["fire", 40, 40, 90, 90]]])
    )
    assert result.metrics["map50"] == 1
    assert result.tables["detections"]["score"].tolist() == [0.8]


@pytest.mark.parametrize(
    ("boxes", "records", "expected"),
    [([["fire", *BOX]], [], 0), ([], [(0, "fire", 0.9, *BOX)], None), ([], [], None)],
)
def test_no_detections_or_no_boxes(boxes, records, expected):
    assert evaluate_records(parse_boxes([boxes, boxes]), records).metrics["map50"] == expected


def test_presence_is_unknown_only_for_an_unlabelled_class_without_a_tag():
    untagged, tagged = parse_boxes([[], []], "smoke", ["background", "smoke"])
    np.testing.assert_array_equal([untagged.presence, tagged.presence], [[0, np.nan], [0, 1]])
