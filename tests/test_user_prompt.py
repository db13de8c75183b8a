"""Which pixels a prompt claims, given what the mask predictor returns."""

from types import SimpleNamespace

import numpy as np
import pytest
from striped_stores import HEIGHT, WIDTH, make_mask

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.mask_algebra import decode_soft_mask
from ovseg_cli.pipeline.user_prompt import UserPrompt, exclude_other_objects, segment_object
from ovseg_cli.tracking.mask_selection import ScoredMask

SIZE_WH = WIDTH, HEIGHT


@pytest.mark.parametrize(
    ("prompt", "neighbour", "expected"),
    [
        (UserPrompt((0, 0, 20, HEIGHT)), None, (0, 20)),
        (UserPrompt((0, 0, 20, HEIGHT), [(25, 5)]), None, (0, 30)),  # the point is past the box
        (UserPrompt((0, 0, 30, HEIGHT)), (10, 20), (0, 10, 20, 30)),  # the rest fills the box
        (UserPrompt((0, 0, 30, HEIGHT)), (20, 40), (0, 30)),  # the rest does not
        (UserPrompt((0, 0, 30, HEIGHT), [(15, 5)]), (10, 20), (0, 30)),
        (UserPrompt(points=[(5, 5)]), (20, 40), (0, 20)),
        (UserPrompt(points=[(5, 5)]), (0, 40), (0, 30)),
    ],
)
def test_a_neighbour_keeps_the_pixels_that_the_prompt_does_not_claim(prompt, neighbour, expected):
    predicted = ScoredMask(decode_soft_mask(make_mask(0, 30), SIZE_WH), 0.9)
    decoder = SimpleNamespace(predict_mask=lambda *_: predicted)
    image, neighbours = np.zeros((HEIGHT, WIDTH, 3)), [make_mask(*neighbour)] if neighbour else []
    mask = segment_object(decoder, image, prompt.normalize_coordinates(SIZE_WH), neighbours)
    assert tuple(mask.runs.cumsum()[:-1] / HEIGHT) == expected


def test_a_box_alone_does_not_turn_a_track_into_a_copy_of_its_neighbour():
    mask, fragment, front = make_mask(0, 30), make_mask(0, 5, 2), make_mask(8, 32, 3)
    assert exclude_other_objects(mask, [fragment, front], SIZE_WH).box == (0, 0, 8, HEIGHT)
    with pytest.raises(OvsegError, match="the object of track 3"):
        exclude_other_objects(make_mask(7, 32), [front], SIZE_WH)
