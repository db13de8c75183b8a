"""The frames that CVAT makes of a source, which may differ from the labelled ones.

CVAT decodes the first video stream at its stored size, whatever the pixels' aspect ratio. Of the
display matrix it applies only the rotation angle. Its importer never rescales coordinates.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.formats.dataset import ClipView
from ovseg_cli.video.display import Display
from ovseg_cli.video.pyav_reader import PyAVReader


@dataclass(frozen=True)
class CvatGeometry:
    labelled_size_wh: tuple[int, int]
    size_wh: tuple[int, int]
    flipped_coordinate: int | None = None  # 0 for x, 1 for y

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Map (N, 2) points from the labelled frame to CVAT's."""
        points = points * np.divide(self.size_wh, self.labelled_size_wh)
        if (coordinate := self.flipped_coordinate) is not None:
            points[:, coordinate] = self.size_wh[coordinate] - points[:, coordinate]
        return points

    def transform_image(self, image: np.ndarray) -> np.ndarray:
        if self.size_wh != self.labelled_size_wh:
            image = cv2.resize(image, self.size_wh, interpolation=cv2.INTER_AREA)
        if self.flipped_coordinate is not None:
            image = np.ascontiguousarray(np.flip(image, 1 - self.flipped_coordinate))
        return image


def probe_geometry(clip: ClipView) -> CvatGeometry:
    """Raise `OvsegError` if a task made from the source would not show the labelled frames."""
    if clip.source.images:
        return CvatGeometry(clip.size_wh, clip.size_wh)
    if not clip.source.path.exists():
        raise OvsegError("its video is missing, so the pixels that CVAT shows are unknown")
    if not isinstance(reader := replace(clip.source, decoder="pyav").open(), PyAVReader):
        raise OvsegError("CVAT would show only the first frame of its image file")
    with reader.open_stream() as (container, stream):
        if stream.index != container.streams.video[0].index:
            raise OvsegError("CVAT would show another stream of its video")
        if not (frame := next(container.decode(stream), None)):
            raise OvsegError("its video has no frame that can be decoded")
        is_mirrored = Display(stream, frame).is_mirrored
    is_sideways = round(frame.rotation / 90) % 2 == 1
    size_wh = (frame.height, frame.width) if is_sideways else (frame.width, frame.height)
    # The angle follows the stored x axis, so CVAT has the stored y axis reversed.
    return CvatGeometry(clip.size_wh, size_wh, int(not is_sideways) if is_mirrored else None)
