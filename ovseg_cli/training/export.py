"""The aggregator as one ONNX file, whose stages are separate graphs that share their weights."""

import copy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import compose
from torch import Tensor, nn
from torch.nn import functional

from ovseg_cli.core.atomic import write_atomically
from ovseg_cli.models.aggregator import CROP_SIDES, FORMAT_KEY, FORMAT_VERSION
from ovseg_cli.training.network import motion
from ovseg_cli.training.network.aggregator import Aggregator, Anchor, Encoding, Recent
from ovseg_cli.training.network.layers import EMBEDDING
from ovseg_cli.training.network.motion import Forecast, Location
from ovseg_cli.training.network.rivals import Rivals, find_rivals
from ovseg_cli.training.onnx_trace import trace

Tensors = dict[str, Tensor]
Stage = Callable[[Aggregator, Tensors], Tensors]
LEVELS = ("stride4", "stride8", "stride16", "stride32")
FRAME_AXES = {"cell": {}, "frame": {0: "height", 1: "width"}, "flow": {1: "rows", 2: "columns"}}
FRAME_AXES |= {name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in LEVELS}
FRAME_AXES["masks"] = {0: "objects", 1: "height", 2: "width"}


def _pick_fields(kind: Any, inputs: Tensors) -> Any:
    return kind(*(inputs[name] for name in kind._fields))


def _start(_: Aggregator, inputs: Tensors) -> Tensors:
    return {"windows": motion.make_keyframe_windows(inputs["boxes"], inputs["cell"])}


def _remember_crops(network: Aggregator, inputs: Tensors) -> Tensors:
    encoding, masks = _encode_images(network, inputs["crops"]), inputs["crop_masks"][:, None]
    tokens = network.project_objects(encoding, masks, inputs["embeddings"][None], None)[0]
    anchor, recent = network.remember(encoding, masks, tokens, inputs["texts"])
    location = network.locate(masks, inputs["boxes"], inputs["cell"])
    outputs = anchor._asdict() | recent._asdict() | location._asdict()
    return {name: tensor for name, tensor in outputs.items() if name not in ("texts", "boxes")}


def _forecast(network: Aggregator, inputs: Tensors) -> Tensors:
    location = _pick_fields(Location, inputs)
    forecast = network.forecast(location, inputs["flow"][None], inputs["cell"])
    return forecast._asdict() | find_rivals(location, forecast, inputs["tokens"], 1)._asdict()


def _advance_crops(network: Aggregator, inputs: Tensors) -> Tensors:
    state = (_pick_fields(kind, inputs) for kind in (Anchor, Recent, Location, Forecast, Rivals))
    encoding = _encode_images(network, inputs["crops"])
    step = network.advance(encoding, inputs["flow"][None], inputs["cell"], *state)
    outputs = step.recent._asdict() | step.location._asdict()
    return outputs | {"windows": 1 * step.location.windows}  # an input cannot be an output


def _encode_frame(network: Aggregator, inputs: Tensors) -> Tensors:
    return dict(zip(LEVELS, _encode_images(network, inputs["frame"][None]).pyramid, strict=True))


def _remember_frame(network: Aggregator, inputs: Tensors) -> Tensors:
    masks = inputs["masks"][None]
    tokens = network.project_objects(_pick_pyramid(inputs), masks, inputs["embeddings"][None], None)
    pixel_map = _decode_frame(network, inputs | {"tokens": tokens[0]})["pixel_map"]
    kernels = network.projection.kernels(tokens, pixel_map, functional.avg_pool2d(masks, 4))
    return {"tokens": tokens[0], "kernels": kernels[0]}


def _decode_frame(network: Aggregator, inputs: Tensors) -> Tensors:
    vectors = inputs["tokens"][None], inputs["texts"][None]
    return {"pixel_map": network.decode(_pick_pyramid(inputs), *vectors, None).pixels}


def _encode_images(network: Aggregator, images: Tensor) -> Encoding:
    return network.encode(images.permute(0, 3, 1, 2).float())


def _pick_pyramid(inputs: Tensors) -> Encoding:
    return Encoding(torch.empty(0), torch.empty(0), [inputs[name] for name in LEVELS])


class _StageModule(nn.Module):
    def __init__(self, network: Aggregator, stage: Stage, names: list[str]) -> None:
        super().__init__()
        self.network, self._stage, self._names = network, stage, names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        named = dict(zip(self._names, inputs, strict=True))
        return tuple(self._stage(self.network, named).values())


@torch.no_grad()
def trace_stages(network: Aggregator) -> dict[str, onnx.ModelProto]:
    """Each stage takes, by name, what it needs of the earlier stages' outputs."""
    network, count = copy.deepcopy(network).cpu().eval(), 5
    stages: dict[str, onnx.ModelProto] = {}

    def add_stage(name: str, stage: Stage, inputs: Tensors) -> Tensors:
        inputs = {key: tensor.clone() for key, tensor in inputs.items()}
        outputs = stage(network, inputs)
        axes = {key: FRAME_AXES.get(key, {0: "objects"}) for key in inputs}
        module, names = _StageModule(network, stage, list(inputs)), [f"new_{n}" for n in outputs]
        if name not in stages:
            stages[name] = trace(module, inputs, names, axes, fold_constants=True)
        return inputs | outputs

    shared = {name: torch.ones(count, EMBEDDING) for name in ("embeddings", "texts")}
    state = shared | {"frame": torch.zeros(128, 160, 3, dtype=torch.uint8)}
    state = add_stage("encode", _encode_frame, state) | {"masks": torch.ones(count, 128, 160)}
    add_stage("decode", _decode_frame, add_stage("remember", _remember_frame, state))

    shared |= {"cell": torch.full((1, 2), 0.02), "flow": torch.zeros(2, 32, 40)}
    shared["boxes"] = torch.tensor([[0.2, 0.2, 0.6, 0.6]] * count)
    add_stage("start", _start, shared)
    for side in CROP_SIDES:
        state = shared | {"crops": torch.zeros(count, side, side, 3, dtype=torch.uint8)}
        state["crop_masks"] = torch.ones(count, side, side)
        state = add_stage(f"remember{side}", _remember_crops, state)
        add_stage(f"advance{side}", _advance_crops, add_stage("forecast", _forecast, state))
    return stages


def merge_stages(stages: Mapping[str, onnx.ModelProto]) -> onnx.ModelProto:
    merged, *others = (compose.add_prefix(model, f"{name}/") for name, model in stages.items())
    graph = merged.graph
    for other in others:
        for field in ("node", "input", "output", "initializer"):
            getattr(graph, field).extend(getattr(other.graph, field))
    first_by_content: dict[tuple[Any, ...], onnx.TensorProto] = {}
    shared_names = {
        t.name: first_by_content.setdefault((t.data_type, *t.dims, t.raw_data), t).name
        for t in graph.initializer
    }
    for node in graph.node:
        node.name, node.input[:] = "", [shared_names.get(name, name) for name in node.input]
    initializers = copy.deepcopy(list(first_by_content.values()))
    del graph.initializer[:]
    graph.initializer.extend(initializers)
    return merged


def export(network: Aggregator, path: Path) -> None:
    merged = merge_stages(trace_stages(network))
    onnx.helper.set_model_props(merged, {FORMAT_KEY: FORMAT_VERSION})
    with write_atomically(path) as partial:
        onnx.save(merged, partial)
