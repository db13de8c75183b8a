"""The window that follows each object, and sampling inside it.

Windows are (N, 4) boxes and points are (x, y), both in fractions of the frame. With B frames in a
batch, the N objects are B equal groups.
"""

import torch
from torch import Tensor
from torch.nn import functional


def make_centers(count: int, like: Tensor) -> Tensor:
    return (torch.arange(count, device=like.device) + 0.5) / count


def make_unit_grid(side: int, like: Tensor) -> Tensor:
    """(side, side, 2) cell centers from 0 to 1."""
    steps = make_centers(side, like)
    return torch.stack([steps.expand(side, side), steps[:, None].expand(side, side)], 2)


def get_sizes(boxes: Tensor) -> Tensor:
    return boxes[:, 2:] - boxes[:, :2]


def get_centers(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] + boxes[:, :2]) / 2


def shift_boxes(boxes: Tensor, displacements: Tensor) -> Tensor:
    return boxes + torch.cat([displacements, displacements], 1)


def expand_boxes(boxes: Tensor, margins: Tensor) -> Tensor:
    return boxes + torch.cat([-margins, margins], 1)


def repeat_pairs(pairs: Tensor, side: int) -> Tensor:
    """(N, 2) to (N, 1, side, 2): ONNX Runtime broadcasts over pairs 20 times slower."""
    return pairs.repeat(1, side).reshape(-1, 1, side, 2)


def make_points(windows: Tensor, side: int) -> Tensor:
    """(N, side, side, 2) cell centers of each window."""
    start, size = repeat_pairs(windows[:, :2], side), repeat_pairs(get_sizes(windows), side)
    return start + size * make_unit_grid(side, windows)


def convert_to_window(windows: Tensor, points: Tensor) -> Tensor:
    side = points.shape[1]
    return (points - repeat_pairs(windows[:, :2], side)) / repeat_pairs(get_sizes(windows), side)


def sample_maps(maps: Tensor, points: Tensor) -> Tensor:
    """One map (N, C, h, w) for each object's points; zero outside it."""
    return functional.grid_sample(maps, 2 * points - 1, align_corners=False)


def sample_crops(crops: Tensor, points: Tensor) -> Tensor:
    """With edges repeated outward. ONNX Runtime's own border mode takes four times as long."""
    half_cell = 0.5 / int(crops.shape[2])
    return sample_maps(crops, points.clamp(half_cell, 1 - half_cell))


def sample_frames(maps: Tensor, points: Tensor) -> Tensor:
    """One map (B, C, h, w) for each group of objects, without a copy for each object."""
    frames, channels, side = maps.shape[0], maps.shape[1], points.shape[1]
    strip = sample_maps(maps, points.reshape(frames, -1, side, 2))
    strip = strip.reshape(frames, channels, -1, side, side).transpose(1, 2)
    return strip.reshape(-1, channels, side, side)


def compute_bounds(cells: Tensor, windows: Tensor, level: float = 0) -> Tensor:
    """Boxes of the cells of (N, 1, h, w) above `level`; inverted where there are none."""
    starts, ends = [], []
    for axis, profile in enumerate((cells[:, 0].amax(1), cells[:, 0].amax(2))):
        count = int(profile.shape[1])
        centers = make_centers(count, cells)
        start, size = windows[:, axis], windows[:, axis + 2] - windows[:, axis]
        first = torch.where(profile > level, centers - 0.5 / count, 2.0).amin(1)
        last = torch.where(profile > level, centers + 0.5 / count, -1.0).amax(1)
        starts.append(start + size * first)
        ends.append(start + size * last)
    return torch.stack([*starts, *ends], 1)


def compute_centroids(weights: Tensor, windows: Tensor) -> Tensor:
    """(N, 2) of non-negative (N, 1, h, w); the window's center where all are zero."""
    profiles = weights[:, 0].mean(1) + 1e-9, weights[:, 0].mean(2) + 1e-9
    means = [(p * make_centers(int(p.shape[1]), p)).sum(1) / p.sum(1) for p in profiles]
    return windows[:, :2] + get_sizes(windows) * torch.stack(means, 1)
