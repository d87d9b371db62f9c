"""Find each thumbnail's nearest neighbors in near-linear time, with random projection trees."""

from collections.abc import Iterator

import numpy as np
from scipy.fft import dct

from fire.vision.image_matching import ORIENTATION_COUNT, SIDE, reorient

LEAF_SIZE = 512  # the search is exhaustive within a leaf
TREE_COUNT = 3
NEIGHBOR_COUNT = 2
FREQUENCY_COUNT = 6  # per axis: low enough to tolerate a crop or a camera movement
CHUNK_SIZE = 1024


class NeighborIndex:
    """Approximate nearest neighbors by the largest dot product with any variant of a descriptor.

    Parameters
    ----------
    variants : ndarray of shape (n_images, n_variants, n_features)
        Unit vectors; variant 0 is the query.
    keys : ndarray of shape (n_images, n_keys)
        The coordinates that the trees split. They must be the same for all variants of an image.
    """

    def __init__(self, variants: np.ndarray, keys: np.ndarray) -> None:
        self._variants = variants
        rng = np.random.default_rng(0)
        tree_count = TREE_COUNT if len(keys) > LEAF_SIZE else 1
        self._trees = [list(_split_leaves(keys, np.arange(len(keys)), rng)) for _ in range(tree_count)]

    def find_pairs(self, is_query: np.ndarray, components: np.ndarray) -> np.ndarray:
        """Return (query, neighbor) index pairs across `components`, shape (n, 2), most similar first."""
        shape = (len(components), len(self._trees), NEIGHBOR_COUNT)
        neighbors, scores = np.zeros(shape, int), np.full(shape, -np.inf, np.float32)
        for tree_index, leaves in enumerate(self._trees):
            for leaf in leaves:
                queries = leaf[is_query[leaf]]
                variants = self._variants[leaf].transpose(1, 2, 0)
                similarity = (self._variants[queries, 0] @ variants).max(axis=0)
                similarity[components[queries, None] == components[leaf]] = -np.inf
                for rank in range(NEIGHBOR_COUNT):
                    best = np.arange(len(queries)), similarity.argmax(axis=1)
                    neighbors[queries, tree_index, rank] = leaf[best[1]]
                    scores[queries, tree_index, rank] = similarity[best]
                    similarity[best] = -np.inf
        return _select_best_pairs(neighbors.reshape(shape[0], -1), scores.reshape(shape[0], -1))


def _select_best_pairs(neighbors: np.ndarray, scores: np.ndarray) -> np.ndarray:
    scores[np.tril(neighbors[:, :, None] == neighbors[:, None], -1).any(axis=2)] = -np.inf  # duplicates
    ranks = np.argsort(-scores, axis=1, kind="stable")[:, :NEIGHBOR_COUNT]
    neighbors, scores = (np.take_along_axis(values, ranks, 1).ravel() for values in (neighbors, scores))
    order = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
    return np.column_stack([order // NEIGHBOR_COUNT, neighbors[order]])


def build_layout_index(thumbnails: np.ndarray) -> NeighborIndex:
    """Index the coarse gray layout, invariant to brightness and orientation."""
    basis = dct(np.eye(SIDE, dtype=np.float32), axis=0, norm="ortho")[:FREQUENCY_COUNT]
    chunks = np.split(thumbnails["gray"], range(CHUNK_SIZE, len(thumbnails), CHUNK_SIZE))
    spectra = np.concatenate([basis @ np.sqrt(chunk, dtype=np.float32) @ basis.T for chunk in chunks])
    # The weights drop the mean and keep the lowest frequencies from dominating.
    spectra *= np.hypot(*np.mgrid[:FREQUENCY_COUNT, :FREQUENCY_COUNT]) ** 0.5
    spectra /= np.linalg.norm(spectra, axis=(1, 2), keepdims=True) + 1e-3
    inverse = dct(np.eye(FREQUENCY_COUNT, dtype=np.float32), axis=0, norm="ortho")
    layouts = inverse.T @ spectra @ inverse
    variants = np.stack([reorient(layouts, index) for index in range(ORIENTATION_COUNT)], axis=1)
    # Flips change only the signs of a spectrum, and right-angle rotations also transpose it.
    keys = abs(spectra) + abs(spectra).mT
    return NeighborIndex(variants.reshape(*variants.shape[:2], -1), keys.reshape(len(keys), -1))


def build_color_index(thumbnails: np.ndarray) -> NeighborIndex:
    """Index the color histogram, which changes little when the camera or an object moves."""
    histograms = thumbnails["histogram"].reshape(len(thumbnails), -1) / np.float32(255)
    return NeighborIndex(histograms[:, None], histograms)


def _split_leaves(keys: np.ndarray, indices: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Halve `indices` recursively along the line through two random points."""
    if len(indices) <= LEAF_SIZE:
        yield indices
        return
    start, end = keys[rng.choice(indices, 2, replace=False)]
    ordered = indices[np.argsort(keys[indices] @ (end - start), kind="stable")]
    # Full leaves keep the cost per image the same at every dataset size.
    middle = LEAF_SIZE * (len(indices) // (2 * LEAF_SIZE)) or len(indices) // 2
    for half in np.split(ordered, [middle]):
        yield from _split_leaves(keys, half, rng)
