"""The feature extractor of each method of the `flames` pipeline."""

from functools import partial

import numpy as np

from fire.features.extractor import MIN_FIRE_SIDE, FunctionExtractor, ImageRequirements
from fire.networks import large, mobilenet
from fire.networks.imagenet import resize_to_input
from fire.pipelines.flames.config import FeatureConfig
from fire.vision import flame_appearance, flame_pairs, flame_paper

MIN_DECODE_SIDE = 400  # large JPEGs are decoded with at least this many pixels on the long side
REQUIREMENTS = ImageRequirements(MIN_DECODE_SIDE, MIN_FIRE_SIDE, needs_color=True, uses_tiles=True)
NETWORKS = {
    "deep": (large.DINO_COLUMNS, large.compute_dino_embeddings),
    "vgg16": (large.VGG_COLUMNS, large.compute_vgg_embeddings),
}


def create_extractor(method: str, config: FeatureConfig) -> FunctionExtractor:
    """Create the feature extractor of `method`, and check that its network, if any, is available."""
    create = partial(FunctionExtractor, requirements=REQUIREMENTS)
    if method in NETWORKS:
        large.check_deep_extra()
        feature_names, compute_embeddings = NETWORKS[method]
        return create(feature_names, resize_to_input, postprocess_batch=compute_embeddings, batch_size=8)
    if method == "hybrid":
        mobilenet.load_network()  # download once, rather than in each worker
        return create(flame_appearance.COLUMNS + mobilenet.COLUMNS, _compute_hybrid_features)
    if method == "paper":
        compute_features = partial(flame_paper.compute_features, grey_levels=config.grey_levels)
        return create(flame_paper.COLUMNS, compute_features)
    return create(flame_appearance.COLUMNS + flame_pairs.COLUMNS, _compute_full_features)


def _compute_full_features(image: np.ndarray) -> np.ndarray:
    appearance = flame_appearance.measure(image)
    return np.concatenate([appearance.values, flame_pairs.describe(appearance)])


def _compute_hybrid_features(image: np.ndarray) -> np.ndarray:
    return np.concatenate([flame_appearance.compute_features(image), mobilenet.compute_features(image)])
