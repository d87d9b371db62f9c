"""MobileNetV3-Small as an ONNX graph, from timm's weights, so that OpenCV can run it without PyTorch.

Howard et al., "Searching for MobileNetV3", ICCV 2019, arXiv:1905.02244, table 2.
"""

from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

STAGES = (("Relu", 2), ("Relu", 2), ("HardSwish", 2), ("HardSwish", 1), ("HardSwish", 2))  # and first stride
NORM_EPSILON = 1e-5


def build_onnx_model(weights: Mapping[str, np.ndarray], input_size: int) -> bytes:
    """Serialize a model from `pixels` (1, 3, input_size, input_size) to `embedding` and `logits`."""
    graph = _GraphBuilder(weights)
    x = graph.add_node("HardSwish", graph.add_conv("pixels", "conv_stem", "bn1", stride=2))
    for stage, (activation, stride) in enumerate(STAGES):
        names = (f"blocks.{stage}.{index}." for index in count())
        first_block, *other_blocks = takewhile(lambda block: f"{block}conv_dw.weight" in weights, names)
        x = graph.add_bottleneck(x, first_block, activation, stride)
        for block in other_blocks:
            x = graph.add_node("Add", x, graph.add_bottleneck(x, block, activation, 1))
    x = graph.add_node("HardSwish", graph.add_conv(x, "blocks.5.0.conv", "blocks.5.0.bn1"))
    x = graph.add_node("HardSwish", graph.add_conv(graph.add_node("GlobalAveragePool", x), "conv_head"))
    return graph.serialize_model(input_size, embedding=x, logits=graph.add_conv(x, "classifier"))


class _GraphBuilder:
    """An ONNX graph under construction; each `add_*` method returns the name of its output."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights = weights
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []

    def add_node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op_type}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def add_conv(self, x: str, layer: str, norm: str | None = None, stride: int = 1) -> str:
        """Add the convolution `layer`, with the batch normalization `norm` folded into its weights."""
        kernel = self.weights[f"{layer}.weight"]
        kernel = kernel if kernel.ndim == 4 else kernel[..., None, None]
        if norm:
            scale, shift, mean, variance = (
                self.weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
            )
            scale = scale / np.sqrt(variance + NORM_EPSILON)
            kernel, bias = kernel * scale[:, None, None, None], shift - scale * mean
        else:
            bias = self.weights[f"{layer}.bias"]
        names = (f"{layer}.weight", f"{layer}.bias")
        self.initializers += map(numpy_helper.from_array, (kernel, bias), names, strict=True)
        size, groups = kernel.shape[-1], len(kernel) if layer.endswith("_dw") else 1
        shape = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2}
        return self.add_node("Conv", x, *names, group=groups, **shape)

    def add_bottleneck(self, x: str, block: str, activation: str, stride: int) -> str:
        """Add an inverted residual block: expansion, depthwise convolution, squeeze-excite, projection."""
        norms, projection = (f"{block}bn{index}" for index in count(1)), f"{block}conv_pw"
        if f"{block}conv_pwl.weight" in self.weights:
            x = self.add_node(activation, self.add_conv(x, f"{block}conv_pw", next(norms)))
            projection = f"{block}conv_pwl"
        x = self.add_node(activation, self.add_conv(x, f"{block}conv_dw", next(norms), stride))
        if f"{block}se.conv_reduce.weight" in self.weights:
            squeezed = self.add_conv(self.add_node("GlobalAveragePool", x), f"{block}se.conv_reduce")
            gates = self.add_conv(self.add_node("Relu", squeezed), f"{block}se.conv_expand")
            x = self.add_node("Mul", x, self.add_node("HardSigmoid", gates, alpha=1 / 6))
        return self.add_conv(x, projection, next(norms))

    def serialize_model(self, size: int, **outputs: str) -> bytes:
        output_nodes = [helper.make_node("Identity", [result], [name]) for name, result in outputs.items()]
        graph = helper.make_graph(
            self.nodes + output_nodes,
            "mobilenet",
            [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, [1, 3, size, size])],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None, 1, 1]) for name in outputs],
            self.initializers,
        )
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        return model.SerializeToString()
