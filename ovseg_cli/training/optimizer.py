"""Muon for the new layers' matrices, and AdamW for everything else."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from ovseg_cli.training.network.aggregator import Aggregator

BACKBONE_RATE_FRACTION = 0.08  # of the learning rate
DECAY = 0.03


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Newton-Schulz steps on a stack of matrices, which bring each singular value near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices


class Optimizer:
    """torch's own Muon takes no convolutions, and no learning rate that a CUDA graph can vary."""

    def __init__(self, network: Aggregator, device: torch.device) -> None:
        self._parameters = list(network.parameters())
        self._rates = torch.zeros((), device=device), torch.zeros((), device=device)
        by_shape, others, pretrained = defaultdict(list), [], []
        for name, parameter in network.named_parameters():
            parameter.grad = torch.zeros_like(parameter)
            if name.startswith("backbone."):
                pretrained.append(parameter)
            elif parameter.ndim > 1 and min(parameter.shape[:2]) >= 8:
                by_shape[parameter.shape].append(parameter)
            else:
                others.append(parameter)
        self._matrices: list[Any] = list(by_shape.values())
        self._momenta = [torch.zeros_like(torch.stack(group)) for group in self._matrices]
        groups = [{"params": others}, {"params": pretrained}]
        on_gpu = device.type == "cuda"
        self._adam = torch.optim.AdamW(
            groups, betas=(0.9, 0.99), weight_decay=0, fused=True, capturable=on_gpu
        )
        self._bind_rates()

    def set_rate(self, rate: float) -> None:
        self._rates[0].fill_(rate)
        self._rates[1].fill_(rate * BACKBONE_RATE_FRACTION)

    def step(self, loss: Tensor) -> None:
        gradients: Any = [parameter.grad for parameter in self._parameters]
        torch._foreach_zero_(gradients)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self._adam.step()
        with torch.no_grad():
            for group, momentum in zip(self._matrices, self._momenta, strict=True):
                gradient = torch.stack([parameter.grad for parameter in group])
                ahead = gradient.lerp(momentum.lerp_(gradient, 0.07), 0.93).flatten(2)
                # Scaled to the size of an AdamW step, so that one rate serves both.
                update = _orthogonalize(ahead) * (0.2 * max(ahead.shape[1:]) ** 0.5)
                update = update.reshape(gradient.shape) + DECAY * torch.stack(group)
                torch._foreach_sub_(group, (self._rates[0] * update).unbind())

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self._adam.state_dict()["state"], "momenta": self._momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state["adam"]})
        self._bind_rates()
        for momentum, saved in zip(self._momenta, state["momenta"], strict=True):
            momentum.copy_(saved)

    def _bind_rates(self) -> None:
        for group, rate in zip(self._adam.param_groups, self._rates, strict=True):
            group["lr"] = rate
