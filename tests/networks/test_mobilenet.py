from collections import defaultdict

import cv2
import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.signal import correlate

import fire
from fire.networks import mobilenet
from fire.networks.hub import WeightsUnavailableError
from fire.networks.mobilenet_graph import build_onnx_model

CHANNEL_COUNT = 4
NORM_PARAMETERS = ("weight", "bias", "running_mean", "running_var")


@pytest.fixture(scope="module")
def weights():
    """Create random weights for a narrow network with every block type of MobileNetV3."""
    rng, tensors = np.random.default_rng(0), {}

    def add_layer(name, shape, norm=None):
        tensors[f"{name}.weight"] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        for key in [f"{norm}.{part}" for part in NORM_PARAMETERS] if norm else [f"{name}.bias"]:
            tensors[key] = rng.uniform(-0.5, 0.5, shape[0]) + key.endswith(("weight", "var"))

    pointwise_shape = (CHANNEL_COUNT, CHANNEL_COUNT, 1, 1)
    add_layer("conv_stem", (CHANNEL_COUNT, 3, 3, 3), "bn1")
    add_layer("blocks.0.0.conv_dw", (CHANNEL_COUNT, 1, 3, 3), "blocks.0.0.bn1")
    add_layer("blocks.0.0.conv_pw", pointwise_shape, "blocks.0.0.bn2")
    for block in ("1.0", "1.1", "2.0", "3.0", "3.1", "4.0"):
        for index, (name, shape) in enumerate(
            {"pw": pointwise_shape, "dw": (CHANNEL_COUNT, 1, 5, 5), "pwl": pointwise_shape}.items(), 1
        ):
            add_layer(f"blocks.{block}.conv_{name}", shape, f"blocks.{block}.bn{index}")
    for block in ("0.0", "3.1"):
        add_layer(f"blocks.{block}.se.conv_reduce", pointwise_shape)
        add_layer(f"blocks.{block}.se.conv_expand", pointwise_shape)
    add_layer("blocks.5.0.conv", pointwise_shape, "blocks.5.0.bn1")
    add_layer("conv_head", (1024, CHANNEL_COUNT, 1, 1))
    add_layer("classifier", (1000, 1024))
    return {name: values.astype(np.float32) for name, values in tensors.items()}


@pytest.fixture
def hub_requests(weights, tmp_path, monkeypatch):
    """Serve `weights` from a mock hub, and return the list that records its requests."""
    save_file(weights, tmp_path / "weights")
    requests = []
    monkeypatch.setenv("FLAMELAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(mobilenet, "_thread_state", type(mobilenet._thread_state)())
    monkeypatch.setattr(
        mobilenet, "fetch_hub_file", lambda *name: requests.append(name) or tmp_path / "weights"
    )
    return requests


def compute_reference_logits(weights, x):
    tensors = defaultdict(lambda: None, weights)

    def apply_conv(x, name, norm=None, stride=1):
        kernels = tensors[f"{name}.weight"]
        sources = x[:, None] if name.endswith("dw") else [x] * len(kernels)
        sums = [
            sum(correlate(a, b, "same") for a, b in zip(*pair, strict=True))
            for pair in zip(sources, kernels, strict=True)
        ]
        x = np.array(sums)[:, ::stride, ::stride]
        if not norm:
            return x + tensors[f"{name}.bias"][:, None, None]
        scale, shift, mean, variance = (tensors[f"{norm}.{part}"][:, None, None] for part in NORM_PARAMETERS)
        return (x - mean) / np.sqrt(variance + 1e-5) * scale + shift

    def hard_sigmoid(values):
        return np.clip(values + 3, 0, 6) / 6

    def hard_swish(values):
        return values * hard_sigmoid(values)

    def relu(values):
        return np.maximum(values, 0)

    def apply_squeeze_excite(x, block):
        if tensors[f"{block}.se.conv_reduce.weight"] is None:
            return x
        squeezed = relu(apply_conv(x.mean(axis=(1, 2), keepdims=True), f"{block}.se.conv_reduce"))
        return x * hard_sigmoid(apply_conv(squeezed, f"{block}.se.conv_expand"))

    x = hard_swish(apply_conv(x, "conv_stem", "bn1", 2))
    x = apply_squeeze_excite(relu(apply_conv(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1", 2)), "blocks.0.0")
    x = apply_conv(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
    for name, stride in {"1.0": 2, "1.1": 1, "2.0": 2, "3.0": 1, "3.1": 1, "4.0": 2}.items():
        block, activation = f"blocks.{name}", relu if name < "2" else hard_swish
        branch = activation(apply_conv(x, f"{block}.conv_pw", f"{block}.bn1"))
        branch = apply_squeeze_excite(
            activation(apply_conv(branch, f"{block}.conv_dw", f"{block}.bn2", stride)), block
        )
        branch = apply_conv(branch, f"{block}.conv_pwl", f"{block}.bn3")
        x = branch if name.endswith("0") else x + branch
    pooled = hard_swish(apply_conv(x, "blocks.5.0.conv", "blocks.5.0.bn1")).mean(axis=(1, 2), keepdims=True)
    return (
        tensors["classifier.weight"] @ hard_swish(apply_conv(pooled, "conv_head")).ravel()
        + tensors["classifier.bias"]
    )


def test_graph_matches_scipy_convolutions(weights):
    pixels = np.random.default_rng(1).normal(0, 3, (1, 3, 64, 64)).astype(np.float32)
    network = cv2.dnn.readNetFromONNX(np.frombuffer(build_onnx_model(weights, 64), np.uint8))
    network.setInput(pixels)
    np.testing.assert_allclose(
        network.forward("logits").ravel(), compute_reference_logits(weights, pixels[0]), atol=1e-4
    )


def test_graph_is_cached_on_disk(hub_requests):
    image = np.full((30, 40, 3), 200, np.uint8)
    expected = mobilenet.compute_features(image)
    del mobilenet._thread_state.network
    np.testing.assert_array_equal(mobilenet.compute_features(image), expected)
    assert len(hub_requests) == 1
    assert len(expected) == len(mobilenet.COLUMNS)
    assert np.linalg.norm(expected[:-1]) == pytest.approx(1)


@pytest.mark.parametrize("padding", [b"", b"\0"], ids=["truncated", "zeroed"])
def test_corrupt_cached_graph_is_rebuilt(hub_requests, tmp_path, padding):
    mobilenet.load_network()
    (path,) = (tmp_path / "cache").rglob("*.onnx")
    content = path.read_bytes()
    path.write_bytes(content[:1000] + padding * (len(content) - 1000))
    del mobilenet._thread_state.network
    mobilenet.load_network()
    assert path.read_bytes() == content


def test_edit_to_the_graph_builder_invalidates_the_cache(hub_requests, tmp_path, monkeypatch):
    mobilenet.load_network()
    (tmp_path / "edited.py").write_text("NORM_EPSILON = 1e-3")
    monkeypatch.setattr(mobilenet, "GRAPH_SOURCE", tmp_path / "edited.py")
    del mobilenet._thread_state.network
    mobilenet.load_network()
    assert len(hub_requests) == 2


def test_network_loads_with_unwritable_cache(hub_requests, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert not mobilenet.load_network().empty()


def test_hybrid_model_predicts_after_round_trip(hub_requests, get_demo_dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # other processes would not see this hub
    model = fire.train("flames", get_demo_dataset("flames"), method="hybrid", params={"tune.budget": 3})
    model.save(tmp_path / "model")
    preprocessor = model.classifier.preprocessor
    assert len(set(preprocessor.scale[-len(mobilenet.COLUMNS) :])) == 1
    assert fire.evaluate(tmp_path / "model", get_demo_dataset("flames"))["accuracy"] > 0.9


def test_training_without_weights_names_hf_home(get_demo_dataset, missing_network):
    with pytest.raises(WeightsUnavailableError, match="HF_HOME"):
        fire.train("flames", get_demo_dataset("flames"), method="hybrid")
