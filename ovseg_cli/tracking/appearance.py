"""What an object looks like, for recognizing it again."""

from dataclasses import dataclass

import cv2
import numpy as np

from ovseg_cli.core.masks import RasterMask

BINS = [6, 13, 13]  # of lightness, and of each color axis over the range that real things have
LOW, HIGH = 76, 180  # gray is in the middle of a bin, so that a tint does not move it out


def compute_histogram(image: np.ndarray, mask: RasterMask | None = None) -> np.ndarray:
    """Return a unit vector, or zero for an empty mask. Two of one object have a product near 0.9.

    It tells two dogs apart better than the detector's or the mask predictor's features do.
    """
    if mask and not mask.area:
        return np.zeros(np.prod(BINS), np.float32)
    lab = cv2.cvtColor(image[mask.region] if mask else image, cv2.COLOR_RGB2LAB)
    lab[..., 1:] = lab[..., 1:].clip(LOW, HIGH - 1)
    inside = mask.pixels.view(np.uint8) if mask else None
    counts = cv2.calcHist([lab], [0, 1, 2], inside, BINS, [0, 256, *[LOW, HIGH] * 2])
    return np.sqrt(counts.ravel() / counts.sum())


@dataclass(frozen=True)
class Appearance:
    """Color histograms of a tracklet's observations."""

    first: np.ndarray
    last: np.ndarray
    total: np.ndarray  # summed, with each weighted by its mask's area

    @classmethod
    def from_histogram(cls, histogram: np.ndarray, area: float) -> Appearance:
        return cls(histogram, histogram, np.float32(area) * histogram)

    def __add__(self, later: Appearance) -> Appearance:
        return Appearance(self.first, later.last, self.total + later.total)

    @property
    def mean(self) -> np.ndarray:
        return self.total / max(np.linalg.norm(self.total), 1e-12)

    def compute_similarity(self, histogram: np.ndarray) -> float:
        return float(max(self.last @ histogram, self.mean @ histogram))
