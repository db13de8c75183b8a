"""A benchmark's ground-truth file, in either layout, as one list of videos and classes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.json_input import Json, class_name, explaining, read_json
from ovseg_cli.formats.ytvis import join_video_parts
from ovseg_cli.store.listing import Listing


@dataclass(frozen=True)
class Video:
    listing: Listing
    size_wh: tuple[int, int]

    @property
    def name(self) -> str:
        return self.listing.name


@dataclass(frozen=True)
class Benchmark:
    path: Path
    document: Json
    videos: list[Video]
    class_names: dict[int, str]

    @classmethod
    def read(cls, path: Path) -> Benchmark:
        return cls.of(path, read_json(path))

    @classmethod
    def of(cls, path: Path, document: Any) -> Benchmark:
        with explaining(path):
            if "sequences" in document:
                videos = [_parse_burst_video(sequence) for sequence in document["sequences"]]
            else:
                videos = [_parse_ytvis_video(video) for video in document["videos"]]
            names = {
                _get_integer(entry, "id"): class_name(entry) for entry in document["categories"]
            }
        if not videos:
            raise OvsegError(f"{path} lists no videos")
        if len({(video.listing.dataset, video.name) for video in videos}) < len(videos):
            raise OvsegError(f"two videos of {path} have the same name")
        return cls(path, document, videos, names)

    def join_video_parts(self) -> Benchmark:
        """Return it with each long clip, which ovseg writes as several videos, as one."""
        with explaining(self.path):
            return self if self.is_burst else self.of(self.path, join_video_parts(self.document))

    @property
    def is_burst(self) -> bool:
        return "sequences" in self.document


def _get_integer(entry: Json, key: str) -> int:
    if not isinstance(value := entry[key], int | float) or not float(value).is_integer():
        raise ValueError(f"{key} is {value!r}, not a whole number")
    return int(value)


def _get_size(entry: Json) -> tuple[int, int]:
    return _get_integer(entry, "width"), _get_integer(entry, "height")


def _parse_ytvis_video(video: Json) -> Video:
    directories, _, frames = zip(
        *(name.partition("/") for name in video["file_names"]), strict=True
    )
    if len(set(directories)) > 1 or not all(frames):
        raise ValueError(f"the file_names of video {video['id']} are not all <clip>/<frame>")
    listing = Listing(video["id"], directories[0], frames=frames)
    return Video(listing, _get_size(video))


def _parse_burst_video(sequence: Json) -> Video:
    annotated = tuple(sequence["annotated_image_paths"])
    frames = tuple(sequence.get("all_image_paths", annotated))
    listing = Listing(sequence["id"], sequence["seq_name"], sequence["dataset"], frames, annotated)
    return Video(listing, _get_size(sequence))
