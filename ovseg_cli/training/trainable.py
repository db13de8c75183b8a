"""The network's weights as a file that training can start from."""

import json
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from ovseg_cli.core.atomic import write_atomically
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.models.aggregator import FORMAT_KEY, FORMAT_VERSION, FORMAT_VERSIONS
from ovseg_cli.models.download import fetch
from ovseg_cli.models.manifest import CHECKPOINTS
from ovseg_cli.training.network.aggregator import Aggregator
from ovseg_cli.training.network.parts import Parts


def create_network(parts: Parts, seed: int) -> Aggregator:
    """Untrained, but for its ImageNet backbone, which is downloaded."""
    torch.manual_seed(seed)
    network = Aggregator(parts)
    network.backbone.load_published(load_file(fetch(CHECKPOINTS["mobilenet"], "model.safetensors")))
    return network.eval()


def save_network(network: Aggregator, path: Path) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    notes = {FORMAT_KEY: FORMAT_VERSION, "parts": json.dumps(asdict(network.parts))}
    with write_atomically(path) as partial:
        partial.write_bytes(save(tensors, notes))


def load_network(path: Path) -> Aggregator:
    try:
        with safe_open(path, "pt") as file:
            notes = file.metadata() or {}
    except SafetensorError as error:
        raise OvsegError(f"{path} is not a .safetensors file") from error
    if notes.get(FORMAT_KEY) not in FORMAT_VERSIONS:
        raise OvsegError(f"{path} holds no ovseg aggregator of format 1 to {FORMAT_VERSION}")
    torch.manual_seed(0)  # for the layers that version 1 lacks
    network = Aggregator(Parts(**json.loads(notes["parts"])))
    network.load_weights(load_file(path))
    return network.eval()
