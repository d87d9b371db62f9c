"""An offline replacement for MobileNetV3, so that quick tests can run `detect`."""

import numpy as np
from onnx import parser

from fire.detection.cascade import get_pretrained_path
from fire.pipelines.registry import load_model

EMBEDDING_OFFSET = 0.012  # balances the two classes on the generated images


def build_stub_graph():
    """Return an ONNX graph with a constant, typical embedding, so the named features decide the label."""
    mean_embedding = load_model(get_pretrained_path("flames-hybrid")).classifier.preprocessor.offset[-1025:-1]
    embedding = ",".join(f"{value:.6f}" for value in mean_embedding + EMBEDDING_OFFSET)
    zeros = ",".join(np.full(3 * 1024, "0"))
    return parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        stub (float[1,3,224,224] pixels) => (float[1,1024,1,1] embedding, float[1,1024,1,1] logits)
        <float[1024,3,1,1] kernel = {{{zeros}}}, float[1024] bias = {{{embedding}}}> {{
            pooled = GlobalAveragePool(pixels)
            embedding = Conv<kernel_shape = [1, 1]>(pooled, kernel, bias)
            logits = Relu(embedding)
        }}""").SerializeToString()
