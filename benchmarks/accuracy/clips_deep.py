"""The video cascade on held-out clips. Its image models are trained here without any video frames."""

from benchmarks.accuracy.clips import SEEDS, compute_metrics, cross_validate_windows, extract_clip_features
from benchmarks.accuracy.flames import DEEP_METHODS
from benchmarks.accuracy.ready_photos import compute_scores
from benchmarks.measure import get_data_directory, print_result
from fire.detection.alarm_monitor import MIN_MOTION_SCORE, average_log_odds
from fire.detection.rebuild import train_image_model
from fire.detection.training_images import TrainingImage, load_labelled_images
from fire.io.video import read_frames
from fire.pipelines.clips.windows import split_windows


def main() -> None:
    if not DEEP_METHODS:
        print_result("skipped", missing="the deep extra")
        return
    images = list(load_labelled_images(get_data_directory() / "flames"))
    first_stage, second_stage = (train_image_model(images, method) for method in ("hybrid", "deep"))
    features = extract_clip_features("full")
    frames = [
        TrainingImage(file, False, "clips", file, window.frames[-1])
        for file in features.index["file"].unique()
        for window in split_windows(read_frames(get_data_directory() / "clips" / file))
        if not window.fault
    ]
    image_scores = compute_scores(frames, first_stage, second_stage)
    for seed in SEEDS:
        windows = cross_validate_windows(features, seed)
        is_candidate = windows["score"] >= MIN_MOTION_SCORE
        scores = windows["score"].mask(
            is_candidate, average_log_odds(windows["score"].to_numpy(), image_scores)
        )
        candidate_rate = is_candidate[windows["label"] != "fire"].mean()
        print_result(
            f"deep, seed {seed}",
            **compute_metrics(windows.assign(score=scores)),
            negative_candidate_rate=candidate_rate,
        )


if __name__ == "__main__":
    main()
