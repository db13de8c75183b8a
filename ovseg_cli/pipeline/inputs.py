"""From the paths that a user gives to the videos, images and sequences of frames under them."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.pipeline.sequences import SequenceFinder
from ovseg_cli.store.output_directory import is_own_folder
from ovseg_cli.video.containers import find_clip_streams, probe_format
from ovseg_cli.video.file_types import IMAGE_SUFFIXES, VIDEO_SUFFIXES, FileType, classify_file
from ovseg_cli.video.image_reader import read_header
from ovseg_cli.video.source import ANIMATION_SUFFIXES, STACK_SUFFIXES, ImageGrouping, Source

PREVIEW_STEM = "ovseg-preview"

_LOGGER = logging.getLogger("ovseg")
_SYSTEM_DIRECTORIES = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
_COVERS = re.compile(r"(folder|cover|poster|thumb|thumbnail|fanart)")
_COVER_ENDING = re.compile(rf"[-_. ]{_COVERS.pattern}$")

type Notify = Callable[[str], object]


def find_sources(
    paths: Sequence[Path],
    skipped: Collection[Path] = (),
    *,
    grouping: ImageGrouping = ImageGrouping.AUTO,
    stored_sources: Iterable[Source] = (),
    stored_stamps: Container[str] = (),
    notify: Notify = _LOGGER.info,
) -> list[Source]:
    """Return each source once. `skipped` files count only if they are in `paths` themselves.

    `notify` receives a line for each decision, and for the images and videos that are skipped.
    `stored_sources` are those of the output directory, whose images keep their grouping.
    Its videos are not opened again while their stamps are among `stored_stamps`.
    """
    stored_sources = list(stored_sources)
    finder = SequenceFinder(grouping, stored_sources, notify)
    scanner, sources = _Scanner(finder, notify, skipped), []
    named_images = defaultdict(list)
    for path in paths:
        if not (path_sources := scanner.scan_path(path)):
            raise OvsegError(f"{path} has no videos or images")
        if grouping is ImageGrouping.FRAMES and path_sources == [Source(path, (path.name,))]:
            named_images[path.parent].append(path)
        else:
            sources += path_sources
    for images in named_images.values():
        sources += scanner.group_images(list(dict.fromkeys(images)))
    distinct_sources: dict[Source, Source] = {}
    for source in sources:
        distinct_sources.setdefault(source.resolved(), source)
    single_stream_paths = {
        source.path
        for source in stored_sources
        if source.stream_count == 1 and source.reader_version > 1
    }
    clips = []
    for resolved, source in distinct_sources.items():
        is_known = resolved.path in single_stream_paths and _has_stamp(source, stored_stamps)
        clips += [source] if is_known else _split_streams(source, notify)
    return clips


def find_one_source(path: Path) -> Source:
    """The caller asks for one clip, so evenly numbered images are frames whatever they show."""
    finder = SequenceFinder(ImageGrouping.AUTO, (), _LOGGER.debug, checks_content=False)
    sources = _Scanner(finder, _LOGGER.warning).scan_path(path)
    if not sources:
        raise OvsegError(f"{path} has no videos or images")
    if len(sources) > 1:
        raise OvsegError(f"{path} holds {len(sources)} clips: give one at a time")
    if _split_streams(sources[0], _LOGGER.debug)[1:]:
        _LOGGER.warning("%s has several video streams, and only the first is read", path)
    return sources[0]


def find_videos(paths: Sequence[Path], *, may_be_empty: bool = False) -> list[Path]:
    scanner = _Scanner(None, _LOGGER.info)
    files: dict[Path, Path] = {}
    for path in paths:
        if not (sources := scanner.scan_path(path)) and not may_be_empty:
            raise OvsegError(f"{path} holds no video files")
        for source in sources:
            files.setdefault(source.path.resolve(), source.path)
    return list(files.values())


class _Scanner:
    """Without a `finder`, the images in directories are ignored."""

    def __init__(
        self, finder: SequenceFinder | None, notify: Notify, skipped: Collection[Path] = ()
    ) -> None:
        self._finder, self._notify = finder, notify
        self._skipped_paths = {path.resolve() for path in skipped}

    def scan_path(self, path: Path) -> list[Source]:
        if not path.exists():
            raise OvsegError(f"{path} does not exist")
        if path.is_dir():
            return list(self._scan_directory(path))
        if not path.is_file():
            raise OvsegError(f"{path} is not a file or a directory")
        is_still = path.suffix.lower() in IMAGE_SUFFIXES and not _is_animated(path)
        return [Source(path, (path.name,) if is_still else ())]

    def group_images(self, images: list[Path]) -> list[Source]:
        """`images` are still images of one directory."""
        assert self._finder
        sequences, photos = self._finder.split_images(images)
        return [Source(paths[0].parent, tuple(p.name for p in paths)) for paths in sequences] + [
            Source(path, (path.name,)) for path in photos
        ]

    def _scan_directory(self, directory: Path) -> Iterator[Source]:
        video_stems, images = set(), []
        skipped_names: dict[str, list[str]] = defaultdict(list)  # by cause
        for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
            path = directory / entry.name
            if entry.name.startswith(("._", ".ovseg")) or entry.name in _SYSTEM_DIRECTORIES:
                continue
            if entry.name.startswith("."):
                skipped_names["hidden"] += [entry.name] * _looks_like_media(path)
            elif entry.is_dir():
                if entry.is_symlink():
                    skipped_names["linked directories"].append(entry.name)
                elif not is_own_folder(path):
                    yield from self._scan_directory(path)
            else:
                match classify_file(path):
                    case FileType.VIDEO:
                        video_stems |= {path.stem.casefold(), path.name.casefold()}
                        yield Source(path)
                    case FileType.IMAGE if self._finder and path.stem.casefold() != PREVIEW_STEM:
                        images.append(path)
                    case FileType.FFMPEG_IMAGE if self._finder:
                        yield Source(path)
                    case FileType.CAMERA_PROXY:
                        skipped_names["a camera's previews"].append(entry.name)
                    case FileType.UNSUPPORTED:
                        skipped_names["cannot be decoded"].append(entry.name)
        stills = []
        for path in images:
            if _is_sidecar(path, video_stems):
                skipped_names["posters or thumbnails of videos"].append(path.name)
            elif _is_animated(path):
                yield Source(path)
            else:
                stills.append(path)
        for source in self.group_images(stills) if stills else ():
            if self._skipped_paths and source.path.resolve() in self._skipped_paths:
                skipped_names["given to another option"].append(source.path.name)
            else:
                yield source
        for cause, names in skipped_names.items():
            if names:
                self._notify(f"skipped in {directory} ({cause}): {', '.join(names)}")


def _split_streams(source: Source, notify: Notify) -> list[Source]:
    """Return a source for each video stream that is not a preview."""
    if source.images or source.path.suffix.lower() in IMAGE_SUFFIXES or not source.path.is_file():
        return [source]
    if (stream_count := probe_format(source.path)[1]) < 2:
        return [source]
    try:
        clip_count = len(find_clip_streams(source.path))
    except OvsegError:
        return [source]  # reading the clip will report it
    outcome = f"{clip_count} are clips" if clip_count > 1 else "1 is a clip"
    if clip_count < stream_count:
        outcome += f", and {stream_count - clip_count} skipped as a preview"
    notify(f"{source.path} has {stream_count} video streams: {outcome}")
    return [replace(source, stream=n, stream_count=clip_count) for n in range(clip_count)]


def _has_stamp(source: Source, stamps: Container[str]) -> bool:
    with suppress(OSError):  # such as a broken link
        return source.stamp() in stamps
    return False


def _is_animated(image: Path) -> bool:
    with suppress(OvsegError, OSError):  # reading the clip will report it
        if image.suffix.lower() in (*ANIMATION_SUFFIXES, *STACK_SUFFIXES):
            return read_header(image).is_animated
    return False


def _looks_like_media(path: Path) -> bool:
    """Whether `path` or, for a directory, one of its entries has an image's or a video's suffix."""
    with suppress(OSError):
        paths = path.iterdir() if path.is_dir() else [path]
        return any(p.suffix.lower() in VIDEO_SUFFIXES | IMAGE_SUFFIXES for p in paths)
    return False


def _is_sidecar(image: Path, video_stems: set[str]) -> bool:
    stem = image.stem.casefold()
    is_cover = bool(video_stems and _COVERS.fullmatch(stem))
    return is_cover or _COVER_ENDING.sub("", stem) in video_stems
