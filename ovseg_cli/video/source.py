"""Where a clip's frames come from: a video, an image, or a directory of frames."""

from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ovseg_cli.core.files import file_digest, file_stamp

if TYPE_CHECKING:
    from ovseg_cli.video.frames import FrameReader

IMAGE_RATE = 24.0  # images carry no timestamps
# Version 1, as in ovseg 0.2.0, reads a file's first video stream even if it is a preview, and
# stretches frames whose aspect ratio changes. Masks fit only the frames of their own version.
READER_VERSION = 2
STACK_SUFFIXES = (".tif", ".tiff")
ANIMATION_SUFFIXES = (".apng", ".avif", ".png", ".webp")


class ImageGrouping(StrEnum):
    AUTO = "auto"
    FRAMES = "frames"
    PHOTOS = "photos"


@dataclass(frozen=True)
class Source:
    """Only a description, so it can be stored or sent to a worker."""

    path: Path  # a file, or a directory of frames
    images: tuple[str, ...] = ()  # in order; the names in that directory, or a still image's own
    frame_rate: float = IMAGE_RATE
    as_stored: bool = False  # ignore the images' EXIF orientation, as benchmarks do
    decoder: str = "pyav"
    stream: int = 0  # among the file's video streams, without previews
    stream_count: int = 1  # of those
    reader_version: int = READER_VERSION

    @classmethod
    def from_dict(cls, path: str, values: dict[str, Any]) -> Self:
        values = {"reader_version": 1} | values
        return replace(cls(Path(path), **values), images=tuple(values.get("images", ())))

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "path"}

    @property
    def files(self) -> list[Path]:
        if self.images and self.images != (self.path.name,):
            return [self.path / name for name in self.images]
        return [self.path]

    @property
    def uses_frame_rate(self) -> bool:
        """Whether it has several frames and no timestamps."""
        return len(self.images) > 1 if self.images else self.path.suffix.lower() in STACK_SUFFIXES

    def resolved(self) -> Self:
        is_one_image = self.images == (self.path.name,)
        path = self.path.resolve()
        return replace(self, path=path, images=(path.name,) if is_one_image else self.images)

    def stamp(self) -> str:
        return file_stamp(*self.files)

    def digest(self) -> str:
        return file_digest(*self.files)

    def open(self) -> FrameReader:
        if self.images:
            from ovseg_cli.video.image_reader import AS_STORED, UPRIGHT, ImageReader

            return ImageReader(
                self.files, self.frame_rate, AS_STORED if self.as_stored else UPRIGHT
            )
        if self.path.suffix.lower() in (*STACK_SUFFIXES, *ANIMATION_SUFFIXES):
            from ovseg_cli.video.animation_reader import open_multi_frame_image

            return open_multi_frame_image(self.path, self.frame_rate)
        is_legacy = self.reader_version == 1
        if self.decoder == "decord":
            from ovseg_cli.video.decord_reader import DecordReader

            return DecordReader(self.path, is_legacy=is_legacy)
        from ovseg_cli.video.pyav_reader import PyAVReader

        return PyAVReader(self.path, self.stream, is_legacy=is_legacy)
