"""Converting HDR, high bit depths and transparency to the opaque 8-bit RGB that the models read."""

from functools import cache

import cv2
import numpy as np

type ValueRange = tuple[float, float]

REFERENCE_WHITE_NITS, HLG_PEAK_NITS, PQ_PEAK_NITS = 203, 1000, 10_000  # ITU-R BT.2408 and BT.2100
KNEE = 0.6  # of reference white; brighter values are compressed
SDR_GAMMA = 2.4
OUTLIER_PERCENT = 0.05  # at each end, so that dead and hot pixels do not set the range
MAX_RANGE_SAMPLES = 1 << 18
MAX_BRIGHTNESS_ON_WHITE = 215
_UINT16_MAX = 65_535
_BT2020_TO_BT709 = np.array(  # ITU-R BT.2407
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


def map_hdr_to_sdr(signal: np.ndarray, *, is_pq: bool) -> np.ndarray:
    """`signal` is (H, W, 3) uint8 RGB with BT.2020 primaries, in PQ or else HLG."""
    linear = cv2.transform(cv2.LUT(signal, _make_tone_table(is_pq)), _BT2020_TO_BT709)
    return cv2.LUT(linear, _make_gamma_table())


@cache
def _make_tone_table(is_pq: bool) -> np.ndarray:
    """From signal to linear uint16. The curve is linear up to `KNEE`, and never reaches white."""
    signal = np.linspace(0, 1, 256)
    linear = (_decode_pq(signal) if is_pq else _decode_hlg(signal)) / REFERENCE_WHITE_NITS
    excess = np.maximum(linear - KNEE, 0) / (1 - KNEE)
    mapped = np.minimum(linear, KNEE) + (1 - KNEE) * excess / (1 + excess)
    return np.round(mapped * _UINT16_MAX).astype(np.uint16)


@cache
def _make_gamma_table() -> np.ndarray:
    return np.round(255 * np.linspace(0, 1, _UINT16_MAX + 1) ** (1 / SDR_GAMMA)).astype(np.uint8)


def _decode_pq(signal: np.ndarray) -> np.ndarray:
    m1, m2, c1, c2, c3 = 2610 / 16384, 2523 / 32, 107 / 128, 2413 / 128, 299 / 16
    power = signal ** (1 / m2)
    return PQ_PEAK_NITS * (np.maximum(power - c1, 0) / (c2 - c3 * power)) ** (1 / m1)


def _decode_hlg(signal: np.ndarray) -> np.ndarray:
    a, b, c, system_gamma = 0.17883277, 0.28466892, 0.55991073, 1.2
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)
    return HLG_PEAK_NITS * scene**system_gamma


def measure_value_range(image: np.ndarray) -> ValueRange:
    """Return the values in use, or the whole uint16 range if they cover most of it."""
    stride = int(np.sqrt(image.size / MAX_RANGE_SAMPLES)) + 1
    samples = image[::stride, ::stride]
    if not (samples := samples[np.isfinite(samples)]).size:
        return 0.0, 1.0
    low, high = np.percentile(samples, [OUTLIER_PERCENT, 100 - OUTLIER_PERCENT])
    if low == high:
        low, high = samples.min(), samples.max()
    if image.dtype == np.uint16 and high - low > _UINT16_MAX / 2:
        return 0.0, _UINT16_MAX
    return float(low), float(high)


def spread_to_uint8(image: np.ndarray, clip_range: ValueRange | None = None) -> np.ndarray:
    """`clip_range` keeps a clip's brightness steady. It is widened where `image` exceeds it."""
    low, high = measure_value_range(image)
    if clip_range:
        low, high = min(low, clip_range[0]), max(high, clip_range[1])
    scaled = (image.astype(np.float32) - low) * (255 / (high - low or 1))
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)


def choose_background(rgba: np.ndarray) -> int:
    """Return white, unless what is visible is nearly white itself."""
    visible = np.ascontiguousarray(rgba[..., 3])
    is_white = visible.min() < 255 and min(cv2.mean(rgba, visible)[:3]) > MAX_BRIGHTNESS_ON_WHITE
    return 0 if is_white else 255


def remove_alpha(rgba: np.ndarray, background: int) -> np.ndarray:
    """Composite over a grey level. An alpha channel that is all zero is padding."""
    rgb, alpha = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), cv2.extractChannel(rgba, 3)
    if alpha.min() == 255 or not alpha.any():
        return rgb
    weights = alpha.astype(np.float32)
    return cv2.blendLinear(rgb, np.full_like(rgb, background), weights, 255 - weights)
