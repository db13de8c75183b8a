"""Regenerate the slow model's graphs: `python -m ovseg_cli.training.slow [FOLDER]`."""

import sys
from pathlib import Path
from typing import Any

import onnx
import torch
from transformers import OwlViTForObjectDetection, Sam2Model

from ovseg_cli.models.manifest import GRAPHS, WEIGHTS, Graph
from ovseg_cli.models.masker import MAPS
from ovseg_cli.models.prepare import read_tensors
from ovseg_cli.training.onnx_trace import trace
from ovseg_cli.training.published import load_published
from ovseg_cli.training.slow import owlvit
from ovseg_cli.training.slow.sam_decoder import DecoderGraph
from ovseg_cli.training.slow.sam_encoder import EncoderGraph, LightEncoderGraph


def trace_graphs() -> dict[str, onnx.ModelProto]:
    owl = load_published(OwlViTForObjectDetection, "owlvit")
    masker = load_published(Sam2Model, "sam")
    image = {"image": torch.zeros(448, 672, 3, dtype=torch.uint8)}
    any_size = {"image": {0: "height", 1: "width"}}
    encoder = EncoderGraph(masker)
    with torch.no_grad():
        maps = dict(zip(MAPS, encoder(image["image"]), strict=True))
    map_axes = {"coarse": {1: "h16", 2: "w16"}, "middle": {2: "h8", 3: "w8"}}
    map_axes["fine"] = {2: "h4", 3: "w4"}
    prompt = {
        "region": torch.tensor([0, 0, 42, 28]),
        "points": torch.zeros(2, 3, 2),
        "kinds": torch.tensor([2, 3, -1]),
        "prior": torch.zeros(2, 1, 112, 168),
        "has_prior": torch.tensor(True),
    }
    prompt_axes = {"points": {0: "prompts", 1: "points"}, "kinds": {0: "points"}}
    prompt_axes["prior"] = {0: "prompts", 2: "h", 3: "w"}
    jobs: dict[str, Any] = {
        "text": (owlvit.TextGraph(owl), {"ids": torch.arange(7)}, ["text"], {"ids": {0: "length"}}),
        "detector": (
            owlvit.DetectorGraph(owl),
            image,
            ["boxes", "embeddings", "shifts", "scales"],
            any_size,
        ),
        "masker_encoder": (encoder, image, list(maps), any_size | map_axes),
        "masker_light_encoder": (LightEncoderGraph(masker), image, list(maps), any_size | map_axes),
        "masker_decoder": (
            DecoderGraph(masker),
            maps | prompt,
            ["masks", "ious"],
            map_axes | prompt_axes,
        ),
    }
    return {name: trace(*job, fold_constants=False) for name, job in jobs.items()}


def leave_out_tensors(model: onnx.ModelProto, graph: Graph) -> None:
    """Keep each tensor's name and shape, and drop its values, which must be there to put back."""
    for tensor, _ in read_tensors(model, graph):
        tensor.ClearField("raw_data")


def main(folder: Path) -> None:
    for name, model in trace_graphs().items():
        leave_out_tensors(model, GRAPHS[name])
        onnx.save(model, folder / f"{name}.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else WEIGHTS)
