"""Checking predictions against the ground truth, because scorers answer a mismatch with zero."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ovseg_cli.core.class_names import normalize_class_name
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.json_input import Json, compressed_mask, explaining, read_json
from ovseg_cli.formats.benchmark import Benchmark, Video

_ADVICE = "label with `ovseg segment --match`"


def read_predictions(truth: Benchmark, path: Path) -> tuple[Benchmark, Any]:
    """Return the ground truth, and a results list or a BURST document, as TrackEval takes them.

    Unless the two files divide a long clip into the same videos, its videos are joined in both.
    """
    document = read_json(path)
    with explaining(path):
        if truth.is_burst != (isinstance(document, dict) and "sequences" in document):
            raise OvsegError(f"one of {truth.path} and {path} is a BURST file and one is not")
        if truth.is_burst:
            return truth, _check_burst(truth, document)
        if isinstance(document, dict):
            predicted = Benchmark.of(path, document)
            if {v.name for v in predicted.videos} != {v.name for v in truth.videos}:
                truth, predicted = truth.join_video_parts(), predicted.join_video_parts()
            document = _convert_to_results(truth, predicted)
        else:
            lengths = {video.listing.id: len(video.listing.frames or ()) for video in truth.videos}
            if any(len(t["segmentations"]) > lengths.get(t["video_id"], 0) for t in document):
                truth = truth.join_video_parts()
        return truth, check_tracks(truth, document, need_scores=True)


def check_tracks(truth: Benchmark, tracks: Iterable[Json], *, need_scores: bool) -> list[Json]:
    """YouTube-VIS tracks with their masks compressed, whichever of the three forms they had."""
    videos, checked = {video.listing.id: video for video in truth.videos}, []
    for track in tracks:
        if (video := videos.get(track["video_id"])) is None:
            raise OvsegError(f"video id {track['video_id']!r} is not in {truth.path}")
        if track["category_id"] not in truth.class_names:
            raise OvsegError(f"category id {track['category_id']!r} is not in {truth.path}")
        _require_length(video, len(track["segmentations"]))
        masks = [_compress_mask(video, mask) if mask else None for mask in track["segmentations"]]
        score = {"score": float(track["score"])} if need_scores else {}
        checked.append(track | score | {"segmentations": masks})
    return checked


def _convert_to_results(truth: Benchmark, predicted: Benchmark) -> list[Json]:
    """A dataset file has ids of its own, so videos and classes are matched by name."""
    _require_same_names(
        truth, [video.name for video in predicted.videos], [v.name for v in truth.videos]
    )
    expected = {video.name: video for video in truth.videos}
    for video in predicted.videos:
        _require_size(expected[video.name], video.size_wh)
        _require_length(expected[video.name], len(video.listing.frames or ()))
    video_ids = {video.listing.id: expected[video.name].listing.id for video in predicted.videos}
    by_name = {normalize_class_name(name): number for number, name in truth.class_names.items()}
    class_ids = {}
    for number, name in predicted.class_names.items():
        if normalize_class_name(name) not in by_name:
            raise OvsegError(f"the class {name!r} is not in {truth.path}")
        class_ids[number] = (
            number if truth.class_names.get(number) == name else by_name[normalize_class_name(name)]
        )
    return [
        {
            "video_id": video_ids[track["video_id"]],
            "category_id": class_ids[track["category_id"]],
            "score": track.get("score", 1.0),
            "segmentations": track["segmentations"],
        }
        for track in predicted.document["annotations"]
    ]


def _check_burst(truth: Benchmark, document: Json) -> Json:
    expected = {f"{video.listing.dataset}/{video.name}": video for video in truth.videos}
    sequences = {
        f"{entry['dataset']}/{entry['seq_name']}": entry for entry in document["sequences"]
    }
    _require_same_names(truth, sequences, expected)
    if document.get("split", truth.document["split"]) != truth.document["split"]:
        raise OvsegError(f"the split {document['split']!r} is not that of {truth.path}: {_ADVICE}")
    predicted_names = {entry["id"]: entry["name"] for entry in document.get("categories", [])}
    for name, sequence in sequences.items():
        video, frames = expected[name], sequence["annotated_image_paths"]
        if len(frames) != len(sequence["segmentations"]):
            raise OvsegError(f"{name} has {len(frames)} frame names, but not as many segmentations")
        if missing := set(video.listing.annotated or ()) - set(frames):
            raise OvsegError(f"the predictions lack frame {min(missing)} of {name}: {_ADVICE}")
        for number in set(sequence["track_category_ids"].values()):
            true_name = truth.class_names.get(number)
            if true_name is None or predicted_names.get(number, true_name) != true_name:
                raise OvsegError(
                    f"category id {number} means another class in {truth.path}: {_ADVICE}"
                )
        for masks in sequence["segmentations"]:
            for track_id, mask in masks.items():
                if track_id not in sequence["track_category_ids"]:
                    raise OvsegError(f"track {track_id} of {name} has no class")
                _require_pixels(video, mask["rle"])
        if "width" in sequence:
            _require_size(video, (sequence["width"], sequence["height"]))
    return document


def _require_same_names(truth: Benchmark, given: Iterable[str], expected: Iterable[str]) -> None:
    given, expected = set(given), set(expected)
    if extra := given - expected:
        raise OvsegError(f"the video {min(extra)} is not in {truth.path}: {_ADVICE}")
    if missing := expected - given:
        raise OvsegError(
            f"the predictions lack {len(missing)} of the videos, such as {min(missing)}"
        )


def _require_size(video: Video, size_wh: tuple[int, int]) -> None:
    if size_wh != video.size_wh:
        given, expected = ("×".join(map(str, size)) for size in (size_wh, video.size_wh))
        raise OvsegError(f"{video.name} is {expected} in the ground truth, not {given}")


def _require_length(video: Video, length: int) -> None:
    if length != (expected := len(video.listing.frames or ())):
        raise OvsegError(f"{video.name} has {expected} frames in the ground truth, not {length}")


def _require_pixels(video: Video, counts: str) -> None:
    """A BURST mask names no size, but its runs must add up to the frame."""
    width, height = video.size_wh
    if _sum_runs(counts) != width * height:
        raise OvsegError(f"a mask of {video.name} is not {width}×{height}")


def _sum_runs(counts: str) -> int:
    """COCO's text: 5 bits a letter, signed, and from the fourth run on less the run two before."""
    runs: list[int] = []
    value = shift = 0
    for letter in counts.encode("ascii"):
        value, shift = value | (letter - 48 & 31) << shift, shift + 5
        if not letter - 48 & 32:
            signed = value - (1 << shift if letter - 48 & 16 else 0)
            runs.append(signed + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return sum(runs)


def _compress_mask(video: Video, shape: Any) -> Json:
    mask = compressed_mask(shape, *video.size_wh[::-1])
    _require_size(video, (mask["size"][1], mask["size"][0]))
    return mask
