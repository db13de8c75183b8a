"""Holding an object to the colors that its prompt names.

The detector's match hardly changes with a color word, so colors are read from the pixels.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ovseg_cli.core.class_names import normalize_class_name
from ovseg_cli.core.geometry import crop, resize
from ovseg_cli.core.settings import COLOR_FRACTIONS
from ovseg_cli.detection.taxonomy import LINKING_WORDS, NounTaxonomy

# Each pixel takes its nearest shade. A shade counts for every name that is listed with it.
_SHADES = {
    "red": "e01818 a01418 d84040",
    "red maroon": "681418",
    "red orange": "e04818",
    "orange": "f08018",
    "orange ginger brown golden": "b06828 d09050",
    "yellow gold golden": "f0d820 c0a020 f0e878",
    "green": "28a038 185828 80c060 506830",
    "green blue turquoise": "28a098",
    "blue": "2050d0 4888d0 90c0f0 386090",
    "blue navy": "182860",
    "purple violet": "7030a0 482060 b088d0",
    "pink": "f088b0 e03888",
    "brown": "583418 805838 402c20",
    "brown tan beige golden": "a88868",
    "white beige tan golden": "e0d0b0",
    "white": "f8f8f8",
    "white silver": "d0d0d0 b8c0d0",
    "gray grey silver": "a0a0a0 787878 788090",
    "gray grey": "585858",
    "black gray grey": "383c44",
    "black": "080808 202024",
}
_SHADE_NAMES = [names.split() for names, shades in _SHADES.items() for _ in shades.split()]
_HAS_NAME = {
    name: np.array([name in names for names in _SHADE_NAMES])
    for row in _SHADE_NAMES
    for name in row
}
_SIDE = 24
_CENTER_WEIGHTS = np.outer(*[np.hanning(_SIDE)] * 2).ravel()
_SHADOW_WEIGHTS = dict.fromkeys(("black", "gray", "grey"), 0.6)  # any object has some of these
PART_WEIGHT = 3  # a part, such as a shirt, covers about a third of its object


@dataclass(frozen=True)
class ColorCondition:
    name: str
    is_of_part: bool  # as in "man in a red shirt", or one of several

    @property
    def weight(self) -> float:
        return (PART_WEIGHT if self.is_of_part else 1) * _SHADOW_WEIGHTS.get(self.name, 1)


def parse_colors(prompt: str, taxonomy: NounTaxonomy) -> list[ColorCondition]:
    """A color that ends a prompt, as in "orange", or names a kind, as in "red fox", is none."""
    words = normalize_class_name(prompt).split()
    indices = [
        index
        for index, word in enumerate(words[:-1])
        if word in _HAS_NAME
        and not taxonomy.is_kind_of(" ".join(words[index : index + 2]), words[index + 1])
    ]
    return [
        ColorCondition(
            words[n],
            len(indices) > 1 or any(w in LINKING_WORDS or w.endswith("ing") for w in words[1:n]),
        )
        for n in indices
    ]


def compute_color_fit(
    image: np.ndarray, box: np.ndarray, conditions: list[ColorCondition]
) -> float:
    """From 0 to 1, by the fraction of the box's middle that has each of the colors."""
    pixels = _to_lab(resize(crop(image, box)[0], (_SIDE, _SIDE)))
    shades = np.square(pixels[:, None] - _SHADE_COLORS).sum(2).argmin(1)
    fractions = np.bincount(shades, _CENTER_WEIGHTS, len(_SHADE_NAMES)) / _CENTER_WEIGHTS.sum()
    least = min(fractions[_HAS_NAME[each.name]].sum() * each.weight for each in conditions)
    return float(np.interp(least, COLOR_FRACTIONS, (0, 1)))


def _to_lab(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2LAB).reshape(-1, 3)


_SHADE_COLORS = _to_lab(
    np.frombuffer(bytes.fromhex(" ".join(_SHADES.values())), np.uint8).reshape(1, -1, 3)
)
