"""Where each object will be on the next frame, and how widely to search for it there.

It is a recursive filter whose gains are learned. A `cell` is the width and height of one cell of
the optical flow: the flow cannot follow an object of only a few cells, but its velocity can.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ovseg_cli.training.network import layers, windows

OCCUPANCY_SIDE = 24
BOX_MARGIN = 0.06  # of a box's side, in every window
EXTRA_MARGIN = 0.5  # in cells; training clips are too short to show what a tight window costs
MIN_SHRINK_RATIO = 0.85  # on a frame, so that a partly hidden object has room to return
AREA_CHANGE_SCALE, MARGIN_GROWTH = 0.2, 1.5
FEATURE_COUNT, HIDDEN_COUNT = 16, 4
VELOCITY, FLOW_WEIGHT, MARGIN, HIDDEN = 2, 1, 1, HIDDEN_COUNT  # the columns of `dynamics`


class Location(NamedTuple):
    """On the last frame."""

    windows: Tensor  # (N, 4)
    boxes: Tensor  # (N, 4): the object's extent, which outlasts its mask
    occupancy: Tensor  # (N, 1, 24, 24): its mask's probabilities over the window
    dynamics: Tensor  # (N, 8): velocity against the camera, flow weight, margin, hidden state


class Forecast(NamedTuple):
    """For the next frame. Displacements are (N, 2), from the last frame to it."""

    search_windows: Tensor
    displacements: Tensor
    camera_displacements: Tensor  # of the background around the object
    flow_displacements: Tensor  # of the flow under the object


def compute_extents(boxes: Tensor, cell: Tensor) -> Tensor:
    """(N, 1) geometric mean sides, in cells."""
    sizes = windows.get_sizes(boxes) / cell
    return (sizes[:, :1] * sizes[:, 1:] + 0.01).sqrt()


def compute_max_margins(extents: Tensor) -> Tensor:
    """In a wider window the object would have too few pixels."""
    return 1.5 * extents + 2.5


def _compute_default_margins(extents: Tensor) -> Tensor:
    return 0.06 * extents + 0.8


def _make_windows(boxes: Tensor, margins: Tensor, cell: Tensor) -> Tensor:
    margins = BOX_MARGIN * windows.get_sizes(boxes) + margins * cell
    return windows.expand_boxes(boxes, margins).clamp(0, 1)


def make_keyframe_windows(boxes: Tensor, cell: Tensor) -> Tensor:
    return _make_windows(boxes, _compute_default_margins(compute_extents(boxes, cell)), cell)


def move_boxes(boxes: Tensor, displacements: Tensor) -> Tensor:
    """A center stays in the frame, so that an object that has left is awaited at the edge."""
    centers = windows.get_centers(boxes)
    return windows.shift_boxes(boxes, (centers + displacements).clamp(0, 1) - centers)


def forecast_motion(last: Location, flow: Tensor, cell: Tensor) -> Forecast:
    """`flow` (B, 2, h, w) leads back to the last frame, in fractions of the frame."""
    velocities, flow_weights, margins, _ = last.dynamics.split(
        [VELOCITY, FLOW_WEIGHT, MARGIN, HIDDEN], 1
    )
    with torch.no_grad():
        context = windows.expand_boxes(last.boxes, windows.get_sizes(last.boxes) + 8 * cell)
        samples = windows.sample_frames(flow, windows.make_points(context.clamp(0, 1), 5))
        camera = -samples.flatten(2).topk(13, 2).values[:, :, 12]  # the median
        weights, local = functional.avg_pool2d(last.occupancy, 3) + 1e-6, camera + velocities
        for _ in range(2):  # the flow is known where an object is now, not where it was
            points = windows.make_points(windows.shift_boxes(last.windows, local), 8)
            steps = windows.sample_frames(flow, points.clamp(0.01, 0.99))
            local = -(steps * weights).sum((2, 3)) / weights.sum((2, 3))
    displacements = flow_weights * local + (1 - flow_weights) * (camera + velocities)
    search = _make_windows(move_boxes(last.boxes, displacements), margins + EXTRA_MARGIN, cell)
    return Forecast(search.detach(), displacements, camera, local)


class MotionFilter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gains = layers.feed_forward(FEATURE_COUNT + HIDDEN_COUNT, 32, 3 + HIDDEN_COUNT)
        layers.zero_layer(self.gains[-1])

    def start(self, boxes: Tensor, cell: Tensor) -> Tensor:
        """The dynamics of objects whose velocity is unknown."""
        extents = compute_extents(boxes, cell)
        features = functional.pad(extents.log(), (0, FEATURE_COUNT + HIDDEN_COUNT - 1))
        return torch.cat([0 * boxes[:, :2], self._predict_gains(features, extents)[1]], 1)

    def update(
        self,
        last: Location,
        forecast: Forecast,
        logits: Tensor,
        pooled: Tensor,
        qualities: Tensor,
        cell: Tensor,
    ) -> Location:
        """`logits` and their `pooled` probabilities cover the forecast's windows.

        `qualities` (N, 4) are the last frame's and this one's.
        """
        search, camera = forecast.search_windows, forecast.camera_displacements
        velocities, gains, hidden = last.dynamics.split([VELOCITY, FLOW_WEIGHT + MARGIN, HIDDEN], 1)
        with torch.no_grad():
            occupancy = compute_occupancy(pooled)
            bounds = windows.compute_bounds(logits, search)
            is_found = (bounds[:, 2:3] > bounds[:, :1]) & (
                qualities[:, 2:3] * qualities[:, 3:] > 0.5
            )
            deficits = MIN_SHRINK_RATIO * windows.get_sizes(last.boxes) - windows.get_sizes(bounds)
            boxes = torch.where(
                is_found,
                windows.expand_boxes(bounds, deficits.relu() / 2),
                move_boxes(last.boxes, forecast.displacements),
            )
            areas = _compute_areas(occupancy, search), _compute_areas(last.occupancy, last.windows)
            area_change = ((areas[0] + 1e-6) / (areas[1] + 1e-6)).log().abs().clamp(max=2)
            is_measured = (is_found & (last.occupancy.amax((2, 3)) > 0.2)).float()
            observed = _locate_centroids(occupancy, search)
            observed = observed - _locate_centroids(last.occupancy, last.windows)
            extents = compute_extents(boxes, cell)
            errors = [forecast.displacements, forecast.flow_displacements, camera + velocities]
            vectors = [is_measured * (observed - error) for error in errors]
            vectors += [velocities, camera, forecast.flow_displacements - camera]
            lengths = (torch.stack(vectors, 1) / cell[:, None]).abs().sum(2)
            features = [
                extents.log(),
                (lengths + 0.05).log(),
                qualities,
                gains[:, :1],
                gains[:, 1:].log(),
                area_change,
                is_measured,
                torch.ones_like(extents),
            ]
        gain, others = self._predict_gains(torch.cat([*features, hidden], 1), extents)
        # The centroid of a mask that is being covered or uncovered does not move with its object.
        gain = gain * is_measured * (-((area_change / AREA_CHANGE_SCALE) ** 2)).exp()
        velocities = velocities + gain * (observed - camera - velocities)
        # For a lost object, the flow is its occluder's, and the search widens on every frame.
        margins = torch.minimum(MARGIN_GROWTH * gains[:, 1:], compute_max_margins(extents))
        lost = torch.cat([0 * margins, margins, others[:, FLOW_WEIGHT + MARGIN :]], 1)
        others = torch.where(is_found, others, lost)
        return Location(search, boxes, occupancy, torch.cat([velocities, others], 1))

    def _predict_gains(self, features: Tensor, extents: Tensor) -> tuple[Tensor, Tensor]:
        """The velocity's gain, and the other columns of `dynamics`."""
        gain, flow_weight, margin, hidden = self.gains(features).split([1, 1, 1, HIDDEN], 1)
        flow_weight = (flow_weight + 1.5 * (extents.log() - 1)).sigmoid()
        # A smooth minimum, so that a margin at its limit still has a gradient.
        inverse = (-margin).clamp(-4, 1.5).exp() / _compute_default_margins(extents)
        margin = 1 / (inverse + 1 / compute_max_margins(extents))
        return gain.sigmoid(), torch.cat([flow_weight, margin, hidden.tanh()], 1)


def compute_occupancy(pooled: Tensor) -> Tensor:
    return functional.interpolate(pooled, (OCCUPANCY_SIDE, OCCUPANCY_SIDE), mode="bilinear")


def _compute_areas(occupancy: Tensor, boxes: Tensor) -> Tensor:
    sizes = windows.get_sizes(boxes)
    return occupancy.mean((2, 3)) * sizes[:, :1] * sizes[:, 1:]


def _locate_centroids(occupancy: Tensor, boxes: Tensor) -> Tensor:
    return windows.compute_centroids((occupancy - 0.1).relu(), boxes)
