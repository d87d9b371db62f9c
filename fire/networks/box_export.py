"""Export a detector to ONNX, and read its weights back for fine-tuning. It needs the deep extra."""

import io
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

OPSET_VERSION = 17
HALF_SUFFIX = ".float16"


def export_graph(network: Any, size: int) -> bytes:
    """Serialize `network` for one image of `size` pixels per side.

    The initializers are the state dict, so the graph is the only copy of the weights;
    ONNX Runtime folds the batch normalization when it loads it. Kernels are stored as float16.
    """
    inputs, content = {"images": torch.zeros(1, 3, size, size)}, io.BytesIO()
    if network.uses_proposals:
        inputs["proposals"] = torch.tensor([[[0.0, 0, size, size]] * 2])
    with warnings.catch_warnings(action="ignore"):  # the tracer warns about every fixed shape
        torch.onnx.export(
            network.eval(),
            tuple(inputs.values()),
            content,
            dynamo=False,
            opset_version=OPSET_VERSION,
            input_names=list(inputs),
            output_names=["image_logits", "box_logits", "boxes"],
            dynamic_axes={name: {1: "box_count"} for name in ("proposals", "box_logits", "boxes")},
            do_constant_folding=False,
            keep_initializers_as_inputs=True,  # otherwise equal tensors are merged under one name
        )
    model = onnx.load_from_string(content.getvalue())
    del model.graph.input[len(inputs) :]
    for tensor in model.graph.initializer:
        if tensor.name.endswith(".weight") and len(tensor.dims) > 1:
            name, values = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(values, name + HALF_SUFFIX))
            model.graph.node.insert(
                0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            )
    return model.SerializeToString()


def read_graph_weights(graph: bytes) -> dict[str, torch.Tensor]:
    """Return the initializers of a result of `export_graph`, as float32 by state dict name."""
    return {
        tensor.name.removesuffix(HALF_SUFFIX): torch.tensor(numpy_helper.to_array(tensor)).float()
        for tensor in onnx.load_from_string(graph).graph.initializer
    }
