"""COCO instances, with each mask's track id among its attributes."""

from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from ovseg_cli.core import rle
from ovseg_cli.formats.dataset import INFO, SCORE_DIGITS, ClipView, Dataset
from ovseg_cli.formats.json_stream import Streamed, write_json
from ovseg_cli.formats.split import SUBSETS, Split

DEFAULT_SUBSET = "default"

# Returns the frame indices of a clip that a file includes.
FrameSelector = Callable[[ClipView], range]


def write(dataset: Dataset, directory: Path) -> None:
    # Datumaro needs the image directory, even empty. It would load a file named
    # `instances_train.json` as further images, so the subsets have other names.
    for name in (f"images/{DEFAULT_SUBSET}", "annotations", "splits"):
        (directory / name).mkdir(parents=True)
    path = directory / "annotations" / f"instances_{DEFAULT_SUBSET}.json"
    _write_instances(dataset, path, lambda clip: clip.indices)
    split = Split(dataset)
    for subset in SUBSETS:

        def select_frames(clip: ClipView, subset: str = subset) -> range:
            return split.divide_frames(clip).get(subset, range(0))

        _write_instances(dataset, directory / "splits" / f"{subset}.json", select_frames)
    for clip in dataset.iter_clips() if dataset.options.frames else ():
        clip.write_images(directory / "images" / DEFAULT_SUBSET / clip.name, clip.get_frame_name)


def _write_instances(dataset: Dataset, path: Path, select_frames: FrameSelector) -> None:
    document = Streamed(
        info=INFO,
        licenses=[],
        categories=dataset.classes.categories,
        images=_iter_images(dataset, select_frames),
        annotations=_iter_annotations(dataset, select_frames),
    )
    write_json(path, document)


def _iter_image_ids(
    dataset: Dataset, select_frames: FrameSelector
) -> Iterator[tuple[ClipView, dict[int, int]]]:
    """Yield each clip with its selected frames' image ids, which are the same in every file."""
    first_id = 1
    for clip in dataset.iter_clips():
        if indices := select_frames(clip):
            yield clip, {index: first_id + clip.indices.index(index) for index in indices}
        first_id += len(clip.indices)


def _iter_images(dataset: Dataset, select_frames: FrameSelector) -> Iterator[dict[str, object]]:
    for clip, image_ids in _iter_image_ids(dataset, select_frames):
        for index, image_id in image_ids.items():
            yield {
                "id": image_id,
                "file_name": f"{clip.name}/{clip.get_frame_name(index)}",
                "width": clip.size_wh[0],
                "height": clip.size_wh[1],
                "video_id": clip.listing.id,
                "frame_id": index,
            }


def _iter_annotations(
    dataset: Dataset, select_frames: FrameSelector
) -> Iterator[dict[str, object]]:
    annotation_ids = count(1)
    for clip, image_ids in _iter_image_ids(dataset, select_frames):
        for index, _, masks in clip.iter_frames():
            for mask in masks if index in image_ids else ():
                track, counts = clip.tracks[mask.track_id], rle.compress(mask.runs, clip.size_wh)
                yield {
                    "id": next(annotation_ids),
                    "image_id": image_ids[index],
                    "category_id": dataset.classes.ids[track.label],
                    "iscrowd": 0,
                    "bbox": mask.box,
                    "area": mask.area,
                    "score": round(track.score, SCORE_DIGITS),
                    "segmentation": {"size": clip.size_wh[::-1], "counts": counts},
                    "attributes": {"track_id": track.id, "accepted": track.accepted},
                }
