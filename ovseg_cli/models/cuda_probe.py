"""A small model that needs what the real ones do: cuDNN, cuBLAS and fp16 kernels."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

_CHANNELS, _SIDE = 8, 16
PROBE_INPUT = {"image": np.ones((1, _CHANNELS, _SIDE + 2, _SIDE + 2), np.float32)}
EXPECTED_PROBE_VALUE = _CHANNELS * 3 * 3 * _SIDE


def build_probe_model() -> bytes:
    """For `PROBE_INPUT`, every element of the output is `EXPECTED_PROBE_VALUE`."""
    nodes = [
        helper.make_node("Conv", ["image", "kernel"], ["features"]),
        helper.make_node("Relu", ["features"], ["activations"]),
        helper.make_node("Cast", ["activations"], ["half_activations"], to=TensorProto.FLOAT16),
        helper.make_node("MatMul", ["half_activations", "matrix"], ["product"]),
    ]
    initializers = [
        numpy_helper.from_array(np.ones((_CHANNELS, _CHANNELS, 3, 3), np.float32), "kernel"),
        numpy_helper.from_array(np.ones((_SIDE, _SIDE), np.float16), "matrix"),
    ]
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, PROBE_INPUT["image"].shape)
    product = helper.make_tensor_value_info("product", TensorProto.FLOAT16, None)
    graph = helper.make_graph(nodes, "probe", [image], [product], initializers)
    # The oldest IR version for this opset, since `onnx` may be newer than ONNX Runtime.
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    return model.SerializeToString()
