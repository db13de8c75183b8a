"""Teaching what is left of the encoder to do the work of the layers taken out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from transformers import Sam2Model

from ovseg_cli.models.manifest import FACTORS, GRAPHS
from ovseg_cli.models.masker import MAPS, Masker
from ovseg_cli.training.masker.exercises import random_view
from ovseg_cli.training.masker.learning import attempt, descend, save_halved
from ovseg_cli.training.masker.lessons import Lesson
from ovseg_cli.training.published import load_published
from ovseg_cli.training.slow.sam_decoder import DecoderGraph
from ovseg_cli.training.slow.sam_encoder import EncoderGraph, LightEncoderGraph

SIZES = {(384, 384): 0.5, (576, 384): 0.25, (448, 448): 0.2, (672, 448): 0.05}
MATRIX_RATE, RATE = 3e-5, 2e-4  # the second is for vectors and factors
LARGE, RANK = 100_000, 32  # a matrix with more numbers changes only by a product of two thin ones
OBJECTS = 4  # of each picture
LIKENESS_WEIGHT = 5.0
FIRST_PICTURES, RIDGE = 60, 1e-3


class _Observer(EncoderGraph):
    """The whole encoder, which gathers the sums that least squares needs to copy some layers."""

    def __init__(self, model: Any, names: Iterable[str]) -> None:
        super().__init__(model)
        self._sums = dict.fromkeys(names, torch.zeros((), dtype=torch.float64))

    def layer(self, name: str, cells: Tensor, published: Callable[[], Tensor]) -> Tensor:
        result = published()
        if name in self._sums:
            inputs = functional.pad(cells, (0, 1), value=1).flatten(0, 2)
            both = torch.cat([inputs, result.flatten(0, 2)], 1)
            self._sums[name] = self._sums[name] + inputs.T @ both
        return result

    def nearest_linear_layers(self) -> dict[str, Tensor]:
        tensors: dict[str, Tensor] = {}
        for name, sums in self._sums.items():
            squares, products = sums.tensor_split([len(sums)], 1)
            ridge = RIDGE * squares.diagonal().mean() * torch.eye(len(squares))
            fitted = torch.linalg.solve(squares + ridge, products).float()
            tensors |= {f"{name}.weight": fitted[:-1].T, f"{name}.bias": fitted[-1]}
        return tensors


def _has_native_bfloat16() -> bool:
    """Emulated bfloat16 is many times slower than float32."""
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def _tensors_in_use(encoder: EncoderGraph) -> dict[str, Tensor]:
    tensors = {name: own.detach().requires_grad_() for name, own in encoder.named_parameters()}
    maps = torch.func.functional_call(encoder, tensors, torch.zeros(64, 64, 3))
    torch.stack([cells.sum() for cells in maps]).sum().backward()
    return {name: tensor.detach() for name, tensor in tensors.items() if tensor.grad is not None}


class LightEncoderLearner:
    """It learns both the whole encoder's maps and, through the decoder, the teacher's outlines."""

    def __init__(self, lessons: Sequence[Lesson], masker: Masker, seed: int = 0) -> None:
        """`masker` has the whole encoder."""
        self._lessons, self._masker, self._rng = lessons, masker, np.random.default_rng(seed)
        model = load_published(Sam2Model, "sam").requires_grad_(False)
        model.load_state_dict(load_file(GRAPHS["masker_decoder"].own_tensors), strict=False)
        self._encoder, self._decoder = LightEncoderGraph(model), DecoderGraph(model)
        observer = _Observer(model, self._encoder.stand_ins)
        for _ in range(min(FIRST_PICTURES, len(lessons))):
            observer(torch.from_numpy(random_view(lessons, SIZES, self._rng)[0]))
        self._encoder.stand_ins.load_state_dict(observer.nearest_linear_layers())
        self._learned: dict[str, Tensor] = {}
        self._large: dict[str, Tensor] = {}
        self._rates: dict[Tensor, float] = {}
        for name, tensor in _tensors_in_use(self._encoder).items():
            self._adopt(name, tensor)

    def fit(self, steps: int) -> Iterator[float]:
        return descend(self._rates, self._next_loss, steps)

    def save(self, path: Path) -> None:
        save_halved(self._learned, path)

    def _adopt(self, name: str, tensor: Tensor) -> None:
        own, rate = {name: tensor.clone()}, MATRIX_RATE if tensor.ndim > 1 else RATE
        if tensor.ndim == 2 and tensor.numel() > LARGE and not name.startswith("stand_ins"):
            self._large[name], (rows, columns), rate = tensor, tensor.shape, RATE
            right = self._rng.normal(0, columns**-0.5, (RANK, columns))
            factors = torch.zeros(rows, RANK), torch.tensor(right, dtype=torch.float32)
            own = {name + ending: factor for ending, factor in zip(FACTORS, factors, strict=True)}
        self._learned |= own
        self._rates |= {learned.requires_grad_(): rate for learned in own.values()}

    def _encode(self, picture: np.ndarray) -> dict[str, Tensor]:
        tensors = dict(self._learned)
        for name, published in self._large.items():
            tensors[name] = published.addmm(*(tensors.pop(name + ending) for ending in FACTORS))
        with torch.autocast("cpu", torch.bfloat16, enabled=_has_native_bfloat16()):
            maps = torch.func.functional_call(self._encoder, tensors, torch.from_numpy(picture))
        return {name: cells.float() for name, cells in zip(MAPS, maps, strict=True)}

    def _next_loss(self) -> Tensor:
        picture, answers = random_view(self._lessons, SIZES, self._rng)
        ours, losses = self._encode(picture), []
        for name, cells in self._masker.encode(picture, picture.shape[1::-1]).items():
            wanted = torch.from_numpy(cells)
            losses.append(LIKENESS_WEIGHT * (ours[name] - wanted).square().mean() / wanted.var())
        for answer in answers[:OBJECTS]:
            losses.append(attempt(self._decoder, ours, answer, self._rng) / OBJECTS)
        return torch.stack(losses).sum()
