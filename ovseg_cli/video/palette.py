"""Each track's colour."""

import colorsys

_GOLDEN_TURN = 0.381966  # of the colour wheel, which keeps neighbouring ids far apart


def track_colour(track_id: int) -> tuple[int, int, int]:
    red, green, blue = colorsys.hsv_to_rgb((0.12 + track_id * _GOLDEN_TURN) % 1, 0.7, 1)
    return round(255 * red), round(255 * green), round(255 * blue)
