"""Baselines without flamelab: standard features, scikit-learn and pandas, on all cores.

Each runs as `python -m benchmarks.plain_scripts COMMAND ...`.
"""

import sys
from pathlib import Path

import cv2
import joblib
import numpy as np
import pandas as pd
from PIL import Image
from skimage import color, feature, transform
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

GRID = {"svc__C": 2.0 ** np.arange(-3, 11, 2), "svc__gamma": 2.0 ** np.arange(-13, 0, 2)}
FRAME_STEP = 5


def compute_features(image: np.ndarray) -> np.ndarray:
    resized = transform.resize(image, (128, 128))
    gray = color.rgb2gray(resized)
    patterns = feature.local_binary_pattern((gray * 255).astype(np.uint8), 8, 1, "uniform")
    colors = np.histogramdd(color.rgb2hsv(resized).reshape(-1, 3), (8, 4, 4), [(0, 1)] * 3)[0]
    gradients = feature.hog(gray, pixels_per_cell=(32, 32), cells_per_block=(1, 1))
    return np.r_[colors.ravel(), np.histogram(patterns, 10, (0, 10))[0], gradients]


def extract_file_features(file: Path) -> np.ndarray:
    if file.suffix != ".mp4":
        return compute_features(np.asarray(Image.open(file).convert("RGB")))[None]
    video, features, frame_index = cv2.VideoCapture(str(file)), [], 0
    while video.grab():
        if frame_index % FRAME_STEP == 0:
            features.append(compute_features(video.retrieve()[1][..., ::-1]))
        frame_index += 1
    return np.array(features)


def extract_pixel_features(file: Path) -> np.ndarray:
    lab = color.rgb2lab(np.asarray(Image.open(file).convert("RGB")))
    stack = feature.multiscale_basic_features(lab, texture=False, sigma_min=2, sigma_max=8, channel_axis=-1)
    return stack.reshape(-1, stack.shape[-1])


def sample_pixels(image: Path, mask: Path) -> tuple[np.ndarray, np.ndarray]:
    return extract_pixel_features(image)[::37], np.asarray(Image.open(mask).convert("L")).ravel()[::37] > 127


def map_parallel(function, *columns):
    return joblib.Parallel(-1)(joblib.delayed(function)(*row) for row in zip(*columns, strict=True))


def tune_svm(features, labels):
    return GridSearchCV(make_pipeline(StandardScaler(), SVC()), GRID, n_jobs=-1).fit(features, labels)


def train_model(manifest_path: str, model_path: str) -> None:
    """Train on `manifest_path`, a CSV with the columns file and either label or mask."""
    table = pd.read_csv(manifest_path)
    files = table["file"].map(Path)
    if "mask" in table:
        features, labels = zip(*map_parallel(sample_pixels, files, table["mask"]), strict=True)
        joblib.dump(
            HistGradientBoostingClassifier().fit(np.concatenate(features), np.concatenate(labels)), model_path
        )
    else:
        features = map_parallel(extract_file_features, files)
        joblib.dump(
            tune_svm(np.concatenate(features), table["label"].repeat(list(map(len, features)))), model_path
        )


def predict_files(model_path: str, manifest_path: str) -> None:
    model, table = joblib.load(model_path), pd.read_csv(manifest_path)
    extract = extract_pixel_features if "mask" in table else extract_file_features
    print(map_parallel(lambda file: model.predict(extract(Path(file)))[0], table["file"]))


def tune_table(table_path: str) -> None:
    table = pd.read_csv(table_path)
    print(tune_svm(table.drop(columns="label"), table["label"]).best_params_)


def find_reduct(table_path: str) -> None:
    """Print a reduct from the standard greedy search, which may not be minimal."""
    table, selected = pd.read_csv(table_path), []

    def compute_dependency(columns):
        return (table.groupby(columns)["label"].transform("nunique") == 1).mean()

    remaining = list(table.columns.drop("label"))
    full_dependency = compute_dependency(remaining)
    while not selected or compute_dependency(selected) < full_dependency:
        selected.append(max(remaining, key=lambda column: compute_dependency([*selected, column])))
        remaining.remove(selected[-1])
    print(selected)


if __name__ == "__main__":
    commands = {"train": train_model, "predict": predict_files, "tune": tune_table, "reduct": find_reduct}
    commands[sys.argv[1]](*sys.argv[2:])
