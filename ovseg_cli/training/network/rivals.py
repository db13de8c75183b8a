"""The other objects that compete for the pixels of each object's window."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ovseg_cli.training.network import windows
from ovseg_cli.training.network.motion import OCCUPANCY_SIDE, Forecast, Location

RIVAL_COUNT = 3  # for each object, so that the cost is linear in a crowd


class Rivals(NamedTuple):
    rival_occupancy: Tensor  # (N, 1, 24, 24) over the search window
    rival_tokens: Tensor  # (N, 3, 64)
    has_rival: Tensor  # (N, 3): 1 where that token is real


def find_rivals(last: Location, forecast: Forecast, tokens: Tensor, groups: int) -> Rivals:
    """Those whose forecast boxes cover most of each window, among its group's objects."""
    search, displacements = forecast.search_windows, forecast.displacements.detach()
    own = search.reshape(groups, -1, 1, 4)
    other = windows.shift_boxes(last.boxes, displacements).reshape(groups, 1, -1, 4)
    sides = torch.minimum(own, other)[..., 2:] - torch.maximum(own, other)[..., :2]
    overlaps = sides[..., 0].relu() * sides[..., 1].relu()
    indices = torch.arange(search.shape[0], device=search.device).reshape(groups, 1, -1)
    is_visible = last.occupancy.amax((1, 2, 3)).reshape(groups, 1, -1) > 0.2
    overlaps = overlaps * ((indices != indices.transpose(1, 2)) & is_visible)
    overlaps, columns = functional.pad(overlaps, (0, RIVAL_COUNT)).topk(RIVAL_COUNT, 2)
    rows = (columns * (overlaps > 0) + indices[:, :, :1]).flatten()
    has_rival = (overlaps > 0).float().reshape(-1, RIVAL_COUNT)

    points = windows.make_points(search.repeat(1, RIVAL_COUNT).reshape(-1, 4), OCCUPANCY_SIDE)
    moved = windows.shift_boxes(last.windows, displacements)[rows]
    maps = windows.sample_maps(last.occupancy[rows], windows.convert_to_window(moved, points))
    maps = maps.reshape(-1, RIVAL_COUNT, OCCUPANCY_SIDE, OCCUPANCY_SIDE)
    occupancy = (maps * has_rival[:, :, None, None]).sum(1, keepdim=True).clamp(max=1)
    rival_tokens = tokens.index_select(0, rows).reshape(-1, RIVAL_COUNT, tokens.shape[1])
    return Rivals(occupancy, rival_tokens, has_rival)
