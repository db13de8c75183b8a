"""What a camera and a codec do to a training scene."""

import cv2
import numpy as np


def degrade_images(rng: np.random.Generator, images: np.ndarray, camera_path: np.ndarray) -> None:
    """In place: color, exposure drift, defocus, the camera's motion blur, and compression."""
    saturation = rng.uniform(0.4, 1.4) * (rng.random() > 0.05)
    mixing = saturation * (np.eye(3) + rng.normal(0, 0.04, (3, 3))) + (1 - saturation) / 3
    if rng.random() < 0.25:
        mixing = mixing[rng.permutation(3)]
    contrast, sigma = rng.uniform(0.6, 1.2), rng.uniform(0.4, 1.2) * (rng.random() < 0.25)
    offset = np.full((3, 1), 128 * (1 - contrast) + rng.normal(0, 18))
    gains = contrast * np.exp(rng.normal(0, 0.012, len(images)).cumsum())
    smears = np.abs(np.gradient(camera_path, axis=0)) * rng.choice([0, 0, 0.3])
    quality = int(rng.integers(35, 90)) * (rng.random() < 0.4)
    for image, gain, smear in zip(images, gains, smears, strict=True):
        result = cv2.transform(image, np.hstack([gain * mixing, offset]))
        if sigma:
            result = cv2.GaussianBlur(result, (0, 0), sigma)
        if smear.max() >= 2:
            result = cv2.blur(result, tuple(1 + 2 * int(side / 2) for side in smear))
        if quality:
            encoded = cv2.imencode(".jpg", result, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
            result = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
        image[:] = result
