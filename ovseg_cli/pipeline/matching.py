"""A plan that takes its classes, ids and frame names from a benchmark's file."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ovseg_cli.core.class_names import clean_names, normalize_class_name
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.geometry import size_of
from ovseg_cli.formats.benchmark import Benchmark, Video
from ovseg_cli.pipeline.inputs import find_videos
from ovseg_cli.pipeline.plan import Plan
from ovseg_cli.store.listing import Classes
from ovseg_cli.video.source import Source

BENCHMARK_RATE = 6.0  # images carry no times, and benchmarks sample at about this rate
_BURST_PERSON = 805, "baby"  # as BURST's table misleadingly names it


def plan_to_match(paths: Sequence[Path], truth_path: Path) -> Plan:
    truth = Benchmark.read(truth_path)
    split = truth.document.get("split", "train")
    files = defaultdict(list)
    for file in find_videos(paths, may_be_empty=True):
        files[file.stem].append(file)
    if files.keys() - {video.name for video in truth.videos}:
        truth = truth.join_video_parts()
    if extra := files.keys() - {video.name for video in truth.videos}:
        raise OvsegError(f"{files[min(extra)][0]} is not one of the videos of {truth_path}")
    clips = [
        _locate_source(truth, video, split, paths, files[video.name]) for video in truth.videos
    ]
    if len({name.casefold() for name, _ in clips}) < len(clips):
        raise OvsegError(f"two videos of {truth_path} differ only in case or punctuation")
    return Plan(
        [source for _, source in clips],
        _make_classes(truth),
        other_inputs=(truth_path,),
        listings={name: v.listing for (name, _), v in zip(clips, truth.videos, strict=True)},
        split=split,
        formats=() if truth.is_burst else ("ytvis-results",),
    )


def _make_classes(truth: Benchmark) -> Classes:
    """Of two classes with one name, the first gets the tracks."""
    ids: dict[str, tuple[str, int]] = {}
    for number, name in truth.class_names.items():
        label = "person" if (number, name) == _BURST_PERSON else clean_names([name])[0]
        ids.setdefault(normalize_class_name(label), (label, number))
    return Classes(truth.document["categories"], dict(ids.values()))


def _locate_source(
    truth: Benchmark, video: Video, split: str, roots: Sequence[Path], files: list[Path]
) -> tuple[str, Source]:
    listing, frames = video.listing, video.listing.frames or ()
    paths = [
        Path(video.name),
        Path(listing.dataset, video.name),
        Path(split, listing.dataset, video.name),
    ]
    sources = files + [root / path for root in roots for path in paths if (root / path).is_dir()]
    if len(sources) != 1:
        actual = " and ".join(map(str, sources[:2])) or "none"
        raise OvsegError(
            f"{truth.path} needs one video or directory named {video.name}; found {actual}"
        )
    source = Source(sources[0], () if files else frames, BENCHMARK_RATE, as_stored=True)
    reader = source.open()
    # The estimate is quick but can be wrong, so a difference is checked by decoding.
    if reader.estimate_length() != len(frames) != (length := sum(1 for _ in reader.pictures())):
        raise OvsegError(f"{sources[0]} has {length} frames, but {truth.path} lists {len(frames)}")
    if (size_wh := size_of(next(iter(reader)).image)) != video.size_wh:
        actual, expected = ("×".join(map(str, size)) for size in (size_wh, video.size_wh))
        raise OvsegError(f"{sources[0]} is {actual}, but {truth.path} says {expected}")
    name = f"{listing.dataset}-{video.name}" if truth.is_burst else video.name
    return name.replace("/", "-").replace("\\", "-").lstrip("."), source
