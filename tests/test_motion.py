"""The aggregator's geometry, which has no weights: forecasts, rivals and bounds."""

import numpy as np
import pytest
import torch

from ovseg_cli.training.network import motion, windows
from ovseg_cli.training.network.rivals import find_rivals

CELL = torch.tensor([[1 / 96, 1 / 56]])


def make_location(boxes, velocity=(0, 0), flow_weight=1):
    boxes = torch.tensor(boxes)
    dynamics = torch.tensor([[*velocity, flow_weight, 1, 0, 0, 0, 0]] * len(boxes)).float()
    return motion.Location(boxes, boxes, torch.ones(len(boxes), 1, 24, 24), dynamics)


def make_flow(camera_x):
    flow = torch.zeros(1, 2, 56, 96)
    flow[:, 0] = -camera_x
    return flow


def test_an_object_that_the_flow_misses_moves_with_the_camera_and_its_velocity():
    location = make_location([[0.4, 0.4, 0.41, 0.42]], velocity=(0.02, -0.01), flow_weight=0)
    forecast = motion.forecast_motion(location, make_flow(0.05), CELL)
    np.testing.assert_allclose(forecast.displacements, [[0.07, -0.01]], atol=1e-6)
    centers = windows.get_centers(forecast.search_windows)
    np.testing.assert_allclose(centers, [[0.475, 0.4]], atol=1e-6)


def test_a_large_object_follows_the_flow_under_it():
    flow = make_flow(0.01)
    flow[:, 0, 20:36, 36:62] = -0.04
    forecast = motion.forecast_motion(make_location([[0.35, 0.4, 0.55, 0.6]]), flow, CELL)
    np.testing.assert_allclose(forecast.displacements, [[0.04, 0]], atol=1e-3)
    np.testing.assert_allclose(forecast.camera_displacements, [[0.01, 0]], atol=1e-6)


def test_an_object_that_has_left_keeps_a_window_at_the_edge():
    location = make_location([[0.95, 0.4, 0.99, 0.5]], velocity=(0.5, 0), flow_weight=0)
    [window] = motion.forecast_motion(location, make_flow(0), CELL).search_windows
    assert window[2] == 1 and 0.95 < window[0] < 0.98


@pytest.mark.parametrize("groups", [1, 2])
def test_rivals_are_the_overlapping_objects_of_the_same_frame(groups):
    boxes = [[0.1, 0.1, 0.3, 0.3], [0.2, 0.1, 0.4, 0.3], [0.7, 0.7, 0.9, 0.9]] * groups
    location, tokens = make_location(boxes), torch.arange(3.0 * groups)[:, None]
    forecast = motion.forecast_motion(location, make_flow(0).repeat(groups, 1, 1, 1), CELL)
    rivals = find_rivals(location, forecast, tokens, groups)
    assert rivals.has_rival.sum(1).tolist() == [1, 1, 0] * groups
    assert rivals.rival_tokens[-3:-1, 0, 0].tolist() == [3 * groups - 2, 3 * groups - 3]
    middle_row = rivals.rival_occupancy[0, 0, 12]
    assert not middle_row[:10].any() and middle_row[14:].min() > 0.99


def test_bounds_equal_those_of_the_pixels():
    rng = np.random.default_rng(0)
    masks = rng.random((20, 1, 12, 16)) > 0.97
    bounds = windows.compute_bounds(torch.tensor(masks).float(), torch.tensor([[0, 0, 16, 12.0]]))
    for box, [mask] in zip(bounds.numpy(), masks, strict=True):
        rows, columns = np.nonzero(mask)
        expected = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(box, expected, atol=1e-5)
