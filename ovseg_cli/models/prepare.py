"""Turning a bundled graph and its published checkpoint into a model that runs."""

import logging
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import QuantType, quantize_dynamic
from safetensors import safe_open
from safetensors.numpy import load_file

from ovseg_cli.models.download import fetch
from ovseg_cli.models.manifest import FACTORS, Graph


def build_model(graph: Graph, target: Path, precision: str) -> None:
    model = onnx.load(graph.path)
    keep_float = _products_to_keep_float(model, graph.keep_float)
    for tensor, values in read_tensors(model, graph):
        tensor.raw_data = values.astype("float32", copy=False).tobytes()
    if precision == "fp32":
        _fold_constants(model, target)
        return
    with tempfile.TemporaryDirectory() as scratch:
        folded = Path(scratch) / "folded.onnx"
        _fold_constants(model, folded)
        del model
        if precision == "int8":
            _quantise(folded, target, keep_float)
        else:
            _convert_to_fp16(folded, target)


def read_tensors(
    model: onnx.ModelProto, graph: Graph
) -> Iterator[tuple[onnx.TensorProto, np.ndarray]]:
    """Each of the model's tensors, with the values that belong in it."""
    own = load_file(graph.own_tensors) if graph.adapted else {}
    with safe_open(fetch(graph.checkpoint, "model.safetensors"), "numpy") as published:
        for tensor in model.graph.initializer:
            values = own[tensor.name] if tensor.name in own else published.get_tensor(tensor.name)
            if tensor.name + FACTORS[0] in own:
                # In float64, so that every processor prepares the same model.
                left, right = (own[tensor.name + ending].astype(float) for ending in FACTORS)
                values = values + left @ right
            yield tensor, values


def _convert_to_fp16(source: Path, target: Path) -> None:
    """Inputs and outputs stay as they are, so callers need not know."""
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    logging.disable(logging.WARNING)  # it lists every tiny weight that it rounds
    try:
        model = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    finally:
        logging.disable(logging.NOTSET)
    # `OnnxModel.convert_float_to_float16` takes these steps too, but always imports sympy.
    model.disable_shape_inference()
    model.remove_cascaded_cast_nodes()
    model.remove_useless_cast_nodes()
    model.topological_sort(is_deterministic=True)
    onnx.save(model.model, target)


def _products_to_keep_float(model: onnx.ModelProto, pattern: str | None) -> list[str]:
    """Names of the matrix products whose weight matches, directly or through a transpose."""
    if pattern is None:
        return []
    weights = {tensor.name for tensor in model.graph.initializer if re.search(pattern, tensor.name)}
    for node in model.graph.node:
        if node.op_type == "Transpose" and node.input[0] in weights:
            weights.update(node.output)
    return [n.name for n in model.graph.node if n.op_type == "MatMul" and weights & set(n.input)]


def _fold_constants(model: onnx.ModelProto, target: Path) -> None:
    options = onnxruntime.SessionOptions()
    # The basic level is the same on every processor, so a prepared folder can be copied.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target)
    options.log_severity_level = 3
    options.add_session_config_entry("session.disable_prepacking", "1")
    onnxruntime.InferenceSession(
        model.SerializeToString(),
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["MatMulAddFusion"],  # the quantiser finds products by their names
    )


def _quantise(source: Path, target: Path, keep_float: list[str]) -> None:
    logging.disable(logging.WARNING)  # it advises the folding that was just done
    try:
        quantize_dynamic(
            source,
            target,
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            reduce_range=True,  # 7-bit weights cannot saturate on x86 without VNNI
            weight_type=QuantType.QInt8,
            nodes_to_exclude=keep_float,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
    finally:
        logging.disable(logging.NOTSET)
