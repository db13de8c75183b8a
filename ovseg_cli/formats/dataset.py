"""What every format is written from: the stores, through the user's filters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from itertools import groupby, takewhile
from pathlib import Path

import cv2
import numpy as np

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.files import value_digest
from ovseg_cli.core.results import FrameMask, TrackSummary
from ovseg_cli.formats.options import NO_FILTER, ExportOptions
from ovseg_cli.store.export_records import SplitRecord
from ovseg_cli.store.footage import Footage
from ovseg_cli.store.listing import Classes, Listing
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.video.frames import Frame
from ovseg_cli.video.image_reader import write_image
from ovseg_cli.video.prefetch import prefetched
from ovseg_cli.video.source import Source

SCORE_DIGITS = 4
INFO = {"description": "Model-labelled by ovseg", "ovseg_format": 1}

# Takes an image's path and an id of its content. Returns whether the previous export has it.
ImageReuse = Callable[[Path, str], bool]


@dataclass(frozen=True)
class Clip:
    name: str  # safe in a path
    listing: Listing
    source: Source
    stamp: str  # of the source
    path: Path  # of its store


class ClipView:
    def __init__(
        self,
        clip: Clip,
        store: TrackStore,
        options: ExportOptions,
        reuse_image: ImageReuse | None = None,
    ) -> None:
        self.name, self.listing, self.source = clip.name, clip.listing, clip.source
        self.store, self.options, self.size_wh = store, options, store.size_wh
        self.indices = store.indices[:: options.every]
        self._stamp, self._reuse_image = clip.stamp, reuse_image

    @cached_property
    def digest(self) -> str:
        """Of the source's content, so copies share it."""
        return self.store.facts.fingerprint["video"]

    @cached_property
    def unfiltered_tracks(self) -> dict[int, TrackSummary]:
        """The tracks that have a mask on an exported frame."""
        visible_ids = self.store.track_lengths(self.indices)
        return {key: track for key, track in self.store.tracks().items() if key in visible_ids}

    @cached_property
    def tracks(self) -> dict[int, TrackSummary]:
        options = self.options
        lengths = self.store.track_lengths() if options.min_length > 1 else {}
        return {
            track.id: track
            for track in self.unfiltered_tracks.values()
            if lengths.get(track.id, 1) >= options.min_length
            and (track.accepted or round(track.score, SCORE_DIGITS) >= options.min_score)
            and (not options.classes or track.label in options.classes)
        }

    def format_index(self, index: int) -> str:
        """Readers that sort by name need one width throughout a clip."""
        return f"{index:0{max(5, len(str(self.store.indices[-1])))}d}"

    def get_numbered_name(self, index: int) -> str:
        return f"{self.format_index(index)}.jpg"

    def get_frame_name(self, index: int) -> str:
        """Return a benchmark's name for the frame, an image's own, or else a numbered one."""
        if self.listing.frames:
            return self.listing.frames[index]
        if not self.source.images:
            return self.get_numbered_name(index)
        name = self.source.images[index]
        return name if cv2.haveImageWriter(Path(name).suffix) else f"{name}.jpg"  # such as HEIC

    def iter_frames(self) -> Iterator[tuple[int, float, list[FrameMask]]]:
        """Yield each exported frame's index, time and masks."""
        for (index, seconds), rows in groupby(self.store.scan(self.indices), lambda row: row[:2]):
            yield index, seconds, [m for *_, m in rows if m and m.track_id in self.tracks]

    def iter_masks(self, track_id: int) -> Iterator[tuple[int, FrameMask]]:
        return self.store.masks_of(track_id, self.indices)

    def iter_images(self, indices: Sequence[int]) -> Iterator[Frame]:
        """Decode the frames of the ascending `indices`."""
        times = {index: self.store.seconds_at(index) for index in indices}
        frames = Footage(self.source, self._stamp).read_lazily(self.store, indices[0])
        frames = takewhile(lambda frame: frame[0] <= indices[-1], frames)
        return prefetched(Frame(n, times[n], convert()) for n, convert in frames if n in times)

    def write_images(
        self,
        directory: Path,
        get_name: Callable[[int], str],
        indices: range | None = None,
        transform: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        """Write the frames of `indices`, except those that the previous export already has."""
        indices = self.indices if indices is None else indices
        reading = self.digest, self.source.to_dict(), self.size_wh, get_version()
        origin, paths = value_digest(reading)[:16], {}
        for index in indices:
            path = join_inside(directory, get_name(index))
            if not (self._reuse_image and self._reuse_image(path, f"{origin}:{index}")):
                paths[index] = path
        for frame in self.iter_images(list(paths)) if paths else ():
            write_image(paths[frame.index], transform(frame.image) if transform else frame.image)


@cache
def get_version() -> str:
    return version("ovseg")


def join_inside(directory: Path, *names: str) -> Path:
    """Join `names`, which a benchmark may dictate, unless they lead out of `directory`."""
    path = directory.joinpath(*names)
    if ".." in Path(*names).parts or not path.is_relative_to(directory):
        raise OvsegError(f"{'/'.join(names)} would be written outside its export")
    return path


@dataclass
class Dataset:
    clips: list[Clip]
    stated_classes: Classes
    split_name: str  # BURST's `split`
    options: ExportOptions = NO_FILTER
    split_record: SplitRecord = field(default_factory=SplitRecord)
    reuse_image: ImageReuse | None = None
    notes: list[str] = field(default_factory=list)  # on what the format could not represent

    @cached_property
    def classes(self) -> Classes:
        """With any that a correction has just added. A filter leaves the ids as they are."""
        labels = {t.label for clip in self.iter_clips() for t in clip.store.tracks().values()}
        return self.stated_classes.including(sorted(labels))

    def iter_clips(self) -> Iterator[ClipView]:
        """One store is open at a time, however many there are."""
        for clip in self.clips:
            with TrackStore(clip.path) as store:
                yield ClipView(clip, store, self.options, self.reuse_image)
