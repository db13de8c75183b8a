"""The YouTube-VIS dataset layout, with a score on each track.

Each track has three lists with an entry for every frame of its video. A long clip is therefore
written as consecutive videos, so that the file grows with the masks and not with frames × tracks.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, groupby
from pathlib import Path

from ovseg_cli.core.json_input import Json
from ovseg_cli.formats.dataset import INFO, SCORE_DIGITS, ClipView, Dataset
from ovseg_cli.formats.json_stream import Sparse, Streamed, write_json

MAX_WHOLE_CLIP_FRAMES, PART_FRAMES = 2000, 500
PART_ID_STEP = 1_000_000  # added to the clip's id, so that no video id depends on other clips


@dataclass(frozen=True)
class Video:
    id: int
    name: str
    indices: range  # of the source's frames


def write(dataset: Dataset, path: Path) -> None:
    document = Streamed(
        info=INFO,
        categories=dataset.classes.categories,
        videos=_iter_video_entries(dataset),
        annotations=_iter_annotations(dataset),
    )
    write_json(path, document)


def iter_clip_videos(dataset: Dataset) -> Iterator[tuple[ClipView, list[Video]]]:
    """Yield each clip with its videos. A clip that a benchmark lists is always one video."""
    clip_names = {clip.listing.name.casefold() for clip in dataset.clips}
    for clip in dataset.iter_clips():
        listing, indices = clip.listing, clip.indices
        if listing.frames or len(indices) <= MAX_WHOLE_CLIP_FRAMES:
            yield clip, [Video(listing.id, listing.name, indices)]
            continue
        videos = []
        for part, start in enumerate(range(0, len(indices), PART_FRAMES)):
            name = f"{listing.name}.part{part:04d}"  # TrackEval needs a distinct directory
            while name.casefold() in clip_names:
                name += "_"
            videos.append(
                Video(listing.id + part * PART_ID_STEP, name, indices[start : start + PART_FRAMES])
            )
        yield clip, videos


def join_video_parts(document: Json) -> Json:
    """Return a dataset with one video for each clip, and one annotation for each of its tracks."""
    parts_by_clip: dict[object, list[Json]] = defaultdict(list)
    for position, video in enumerate(document["videos"]):
        parts_by_clip[video["clip"] if "first_frame" in video else position].append(video)
    videos, annotations = [], []
    slots: dict[int, tuple[Json, int]] = {}  # by a part's id: the whole video, and its offset there
    for clip_name, parts in parts_by_clip.items():
        if len(parts) == 1:
            videos.append(parts[0])
            continue
        parts.sort(key=lambda part: part["first_frame"])
        whole: Json = parts[0] | {"file_names": []}
        videos.append(whole)
        for part in parts:
            slots[part["id"]] = whole, len(whole["file_names"])
            names = (name.partition("/")[2] for name in part["file_names"])
            whole["file_names"] += [f"{clip_name}/{name}" for name in names]
        whole["length"] = len(whole["file_names"])
    tracks: dict[tuple[int, int], Json] = {}
    for annotation in document.get("annotations") or ():
        if annotation["video_id"] not in slots:
            annotations.append(annotation)
            continue
        whole, offset = slots[annotation["video_id"]]
        list_keys = [key for key in ("segmentations", "areas", "bboxes") if key in annotation]
        if (track_key := (whole["id"], annotation["track_id"])) not in tracks:
            empty_lists = {key: [None] * whole["length"] for key in list_keys}
            tracks[track_key] = annotation | empty_lists | {"video_id": whole["id"]}
            annotations.append(tracks[track_key])
        for key in list_keys:
            tracks[track_key][key][offset : offset + len(annotation[key])] = annotation[key]
    return document | {"videos": videos, "annotations": annotations}


def _iter_video_entries(dataset: Dataset) -> Iterator[Streamed]:
    for clip, videos in iter_clip_videos(dataset):
        if len(videos) > 1:
            dataset.notes.append(
                f"{clip.name} is {len(videos)} consecutive videos, "
                "which `clip`, `first_frame` and `track_id` join"
            )
        for video in videos:
            yield Streamed(
                id=video.id,
                width=clip.size_wh[0],
                height=clip.size_wh[1],
                length=len(video.indices),
                clip=clip.listing.name,
                first_frame=video.indices[0],
                file_names=[f"{video.name}/{clip.get_frame_name(n)}" for n in video.indices],
            )


def _iter_annotations(dataset: Dataset) -> Iterator[Streamed]:
    annotation_ids = count(1)  # scorers never count a track with id 0 as matched
    for clip, videos in iter_clip_videos(dataset):
        width, height = clip.size_wh
        video_by_index = {index: video for video in videos for index in video.indices}
        for track in clip.tracks.values():
            rows = ((video_by_index[n], n, mask) for n, mask in clip.iter_masks(track.id))
            for video, video_rows in groupby(rows, lambda row: row[0]):
                masks = [(index, mask) for _, index, mask in video_rows]
                # Uncompressed is the one form that both TrackEval and the official API read.
                shapes = (
                    (index, {"size": [height, width], "counts": mask.runs.tolist()})
                    for index, mask in masks
                )
                yield Streamed(
                    id=next(annotation_ids),
                    video_id=video.id,
                    track_id=track.id,
                    category_id=dataset.classes.ids[track.label],
                    score=round(track.score, SCORE_DIGITS),
                    accepted=track.accepted,
                    iscrowd=0,
                    width=width,
                    height=height,
                    segmentations=Sparse(video.indices, shapes),
                    areas=Sparse(video.indices, ((n, mask.area) for n, mask in masks)),
                    bboxes=Sparse(video.indices, ((n, mask.box) for n, mask in masks)),
                )
