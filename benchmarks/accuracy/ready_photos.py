"""Leave-one-source-out metrics of the pretrained image models, as in the model card."""

from collections.abc import Sequence

import numpy as np

from benchmarks.accuracy.flames import DEEP_METHODS
from benchmarks.measure import get_data_directory, print_result
from fire.detection.cascade import CANDIDATE_SCORE, apply_cascade, classify_sources
from fire.detection.rebuild import build_feature_table, train_image_model
from fire.detection.training_images import DATASET_NAMES, TrainingImage, load_training_images
from fire.inference.classification_model import ClassificationModel

# The training sources and the test source of each trial.
TRIALS = {
    "outdoor alone, on cair": ({"outdoor"}, "cair"),
    "cair alone, on outdoor": ({"cair"}, "outdoor"),
    "all but cair, on cair": ({"outdoor", "sunrises", "clips", "masks", "flares"}, "cair"),
    "all but outdoor, on outdoor": ({"cair", "sunrises", "clips", "masks", "flares"}, "outdoor"),
    "all but video, on frames of clips": ({"cair", "outdoor", "sunrises", "flares"}, "clips"),
    "all but flares, on flares": ({"cair", "outdoor", "sunrises", "clips", "masks"}, "flares"),
}
# The stages of each cascade of `detect`.
CASCADES = {"default": ["hybrid"]} | {name: ["hybrid", name] for name in DEEP_METHODS}


def compute_scores(
    images: Sequence[TrainingImage],
    first_stage: ClassificationModel,
    second_stage: ClassificationModel | None = None,
) -> np.ndarray:
    """Compute the scores of `classify_sources`, using the feature cache."""

    def extract_rows(model: ClassificationModel) -> np.ndarray:
        return build_feature_table(images, model.about["method"]).values[:, None]

    predict_candidates = second_stage and (
        lambda indices: second_stage.predict_features(extract_rows(second_stage)[indices])
    )
    return np.array(
        [
            prediction["score"]
            for prediction in apply_cascade(first_stage, extract_rows(first_stage), predict_candidates)
        ]
    )


def compute_rates(images: Sequence[TrainingImage], is_selected: np.ndarray) -> dict[str, float]:
    """Return the mean of `is_selected` over the positive, the negative and the candle `images`."""
    subsets = {
        "positives": [sample.is_fire for sample in images],
        "negatives": [not sample.is_fire for sample in images],
        "candles": ["candle" in sample.name for sample in images],
    }
    return {name: is_selected[mask].mean() for name, mask in subsets.items() if any(mask)}


def run_trial(images: Sequence[TrainingImage], name: str) -> None:
    sources, test_source = TRIALS[name]
    training = [sample for sample in images if sample.source in sources]
    test = [sample for sample in images if sample.source == test_source]
    models = {method: train_image_model(training, method) for method in ("hybrid", *DEEP_METHODS)}
    for cascade, methods in CASCADES.items():
        is_positive = compute_scores(test, *(models[method] for method in methods)) >= 0.5
        print_result(f"{cascade}, {name}: positive rate", **compute_rates(test, is_positive))
    print_result(
        "  candidate rate", **compute_rates(test, compute_scores(test, models["hybrid"]) >= CANDIDATE_SCORE)
    )


def main() -> None:
    if missing := [name for name in DATASET_NAMES if not (get_data_directory() / name).is_dir()]:
        print_result("skipped", missing=",".join(missing))
        return
    images = load_training_images(get_data_directory())
    sunrises = [sample.image for sample in images if sample.is_test]
    for cascade, methods in CASCADES.items():
        predictions = classify_sources(sunrises, [f"flames-{method}" for method in methods])
        is_positive = np.array([prediction["label"] == "fire" for prediction in predictions])
        print_result(f"{cascade}, as shipped, on the sunrises' test half", positive_rate=is_positive.mean())
    for name in TRIALS:
        run_trial(images, name)


if __name__ == "__main__":
    main()
