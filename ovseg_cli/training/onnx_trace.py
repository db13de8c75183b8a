"""Tracing a torch module into an ONNX graph."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn

OPSET = 20


def trace(
    module: nn.Module,
    inputs: dict[str, Tensor],
    outputs: Sequence[str],
    dynamic_axes: dict[str, dict[int, str]],
    *,
    fold_constants: bool,
) -> onnx.ModelProto:
    """Without `fold_constants`, tensors keep the names that they have in the module."""
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            buffer,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=dynamic_axes,
            opset_version=OPSET,
            do_constant_folding=fold_constants,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    for node in model.graph.node:
        # These hold stack traces, and so the paths of the machine that exported.
        node.doc_string = ""
    return model
