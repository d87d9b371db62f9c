"""Group related files: copies of one image, and frames of one scene."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from threadpoolctl import threadpool_limits

from fire.datasets.image_search import build_color_index, build_layout_index
from fire.vision.image_matching import COPY, SAME_SCENE, classify_pairs

ROBOFLOW_NAME = r"([^/]+)\.rf\.[0-9A-Za-z]+\.\w+$"  # all augmentations of an image share the stem
FRAME_NUMBER = r"\d+(?=[^\d/]*\.\w*$)"  # the last number before the extension
MIN_LINKED_FRACTION = 0.2
MAX_SEQUENCE_FRACTION = 1 / 4
MAX_ROUNDS = 6
PAIRS_PER_COMPONENT_PAIR = 2
BATCH_SIZE = 128
MAX_THREADS = 4  # more would only contend for the GIL
SHARED_BACKGROUND_FRACTION = 1 / 3


def merge_duplicate_groups(rows: pd.DataFrame, thumbnails: np.ndarray | None) -> np.ndarray:
    """Return each row's group name: the given group or file name of the first row that it is related to.

    Copies always share a group. Rows without a given group are also grouped by scene. The partition does not
    depend on the order of `rows`.

    Parameters
    ----------
    rows : DataFrame
        The columns `file`, `group` ("" if not given), `sha256` and optionally `label`.
    thumbnails : ndarray of `THUMBNAIL_DTYPE`, shape (n_rows,), or None
        None for videos, which are compared by `sha256` alone.
    """
    names = rows["group"].where(rows["group"] != "", rows["file"]).to_numpy()
    labels = pd.factorize(rows["label"])[0] if "label" in rows else np.zeros(len(rows), int)
    links = [_link_equal(names), _link_equal(rows["sha256"].to_numpy())]
    if thumbnails is not None:
        stems = rows["file"].str.extract(ROBOFLOW_NAME)[0]
        links.append(_link_equal((stems + "/" + labels.astype(str)).fillna(rows["file"]).to_numpy()))
        is_ungrouped = (rows["group"] == "").to_numpy()
        order = np.argsort(rows["sha256"].to_numpy(str), kind="stable")
        components = _find_components(links, len(rows))
        with threadpool_limits(1):
            image_links = _link_images(*(x[order] for x in (thumbnails, labels, is_ungrouped, components)))
        copy_links, scene_links = (order[pairs] for pairs in image_links)
        links += [copy_links, scene_links, _link_sequences(rows, thumbnails["shape"], scene_links)]
    return names[_link_equal(_find_components(links, len(rows)))[:, 1]]


def _link_sequences(rows: pd.DataFrame, shapes: np.ndarray, scene_links: np.ndarray) -> np.ndarray:
    """Link files that are numbered like the frames of one video, if `scene_links` confirm it.

    This joins the shots of a video across cuts and zooms. Numbered stills have too few scene links, and a
    sequence that spans much of its class numbers the dataset, not a video.
    """
    keys = [rows.get(column, rows["group"]) for column in ("label", "split", "group")]
    strata = rows.groupby(keys).ngroup()
    files = rows["file"].str.replace(ROBOFLOW_NAME, r"\1.", regex=True)
    patterns = files.str.replace(FRAME_NUMBER, "#", regex=True)
    sequences = strata.groupby([strata, patterns, *shapes.T]).ngroup().to_numpy()
    is_linked = np.zeros(len(rows), bool)
    is_linked[scene_links[sequences[scene_links[:, 0]] == sequences[scene_links[:, 1]]]] = True
    sizes = np.bincount(sequences)[sequences]
    is_video = np.bincount(sequences, is_linked)[sequences] >= MIN_LINKED_FRACTION * sizes
    is_video &= sizes <= MAX_SEQUENCE_FRACTION * np.bincount(strata)[strata]
    return _link_equal(sequences)[is_video]


def _link_images(
    thumbnails: np.ndarray, labels: np.ndarray, is_ungrouped: np.ndarray, components: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return index pairs of copies and of frames of one scene, each (n, 2), given the known `components`.

    The nearest neighbors of a frame are often its copies or the adjacent frames, so components that grew
    search again among the other images, as in Boruvka's algorithm.
    """
    count = len(thumbnails)
    layout_index, color_index = build_layout_index(thumbnails), build_color_index(thumbnails)
    known_links = _link_equal(components)
    copy_links, scene_links = [], []
    tested_keys = np.empty(0, int)
    is_active = np.ones(count, bool)
    for _ in range(MAX_ROUNDS):
        candidates = [
            _limit_pairs(index.find_pairs(is_query, components), components)
            for index, is_query in ((layout_index, is_active), (color_index, is_active & is_ungrouped))
        ]
        keys = np.setdiff1d(np.sort(np.concatenate(candidates), axis=1) @ [count, 1], tested_keys)
        tested_keys = np.concatenate([tested_keys, keys])
        pairs = np.column_stack(np.divmod(keys, count))
        # Near-identical images of different classes are one scene before and after a small change.
        has_same_label = labels[pairs[:, 0]] == labels[pairs[:, 1]]
        match_scenes = is_ungrouped[pairs].all(axis=1)
        relations, is_linkable = np.zeros(len(pairs), int), has_same_label | match_scenes
        relations[is_linkable] = _classify_batches(thumbnails, pairs[is_linkable], match_scenes[is_linkable])
        is_copy = (relations == COPY) & has_same_label
        is_scene = (relations >= SAME_SCENE) & ~is_copy & match_scenes
        copy_links.append(pairs[is_copy])
        scene_links.append(pairs[is_scene])
        components = _find_components([known_links, *copy_links, *scene_links], count)
        is_active = np.isin(components, components[pairs[is_copy | is_scene]])
        if not is_active.any():
            break
    scene_pairs = np.concatenate(scene_links)
    is_background = np.isin(components[scene_pairs[:, 0]], _find_shared_backgrounds(components, labels))
    return np.concatenate(copy_links), scene_pairs[~is_background]


def _classify_batches(thumbnails: np.ndarray, pairs: np.ndarray, match_scenes: np.ndarray) -> list[int]:
    def classify_batch(start: int) -> np.ndarray:
        batch = slice(start, start + BATCH_SIZE)
        return classify_pairs(*thumbnails[pairs[batch].T], match_scenes=match_scenes[batch])

    with ThreadPoolExecutor(min(MAX_THREADS, os.process_cpu_count() or 1)) as executor:
        return list(chain.from_iterable(executor.map(classify_batch, range(0, len(pairs), BATCH_SIZE))))


def _find_shared_backgrounds(components: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the components that span much of several classes: a background that predicts no label."""
    fractions = pd.Series(components).groupby(labels).value_counts(normalize=True)
    class_counts = (fractions > SHARED_BACKGROUND_FRACTION).groupby(level=1).sum()
    return class_counts.index[class_counts > 1].to_numpy()


def _limit_pairs(pairs: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Keep the first `PAIRS_PER_COMPONENT_PAIR` of `pairs` between any two components."""
    keys = np.sort(components[pairs], axis=1) @ [len(components), 1]
    return pairs[pd.Series(keys).groupby(keys).cumcount() < PAIRS_PER_COMPONENT_PAIR]


def _link_equal(values: np.ndarray) -> np.ndarray:
    """Pair each index with the first index that has the same value; shape (n, 2)."""
    _, first_indices, inverse = np.unique(pd.factorize(values)[0], return_index=True, return_inverse=True)
    return np.column_stack([np.arange(len(values)), first_indices[inverse]])


def _find_components(links: list[np.ndarray], count: int) -> np.ndarray:
    pairs = np.concatenate(links)
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    return connected_components(graph, directed=False)[1]
