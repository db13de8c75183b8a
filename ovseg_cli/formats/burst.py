"""The BURST layout, which serves as ground truth and as predictions."""

from collections.abc import Iterator
from pathlib import Path

from ovseg_cli.core import rle
from ovseg_cli.formats.dataset import INFO, SCORE_DIGITS, ClipView, Dataset
from ovseg_cli.formats.json_stream import Streamed, write_json


def write(dataset: Dataset, path: Path) -> None:
    document = Streamed(
        info=INFO,
        split=dataset.split_name,
        categories=dataset.classes.categories,
        sequences=(_make_sequence(dataset, clip) for clip in dataset.iter_clips()),
    )
    write_json(path, document)


def get_frame_name(clip: ClipView, index: int) -> str:
    """BURST's readers parse the name as an integer, which an image's own name may not be."""
    return clip.listing.frames[index] if clip.listing.frames else clip.get_numbered_name(index)


def _make_sequence(dataset: Dataset, clip: ClipView) -> Streamed:
    listing = clip.listing
    annotated = None if listing.annotated is None else set(listing.annotated)
    names = (get_frame_name(clip, index) for index in clip.indices)
    return Streamed(
        id=listing.id,
        dataset=listing.dataset,
        seq_name=listing.name,
        width=clip.size_wh[0],
        height=clip.size_wh[1],
        fps=round(clip.store.facts.frame_rate),
        all_image_paths=(get_frame_name(clip, index) for index in clip.indices),
        annotated_image_paths=(name for name in names if annotated is None or name in annotated),
        track_category_ids={t.id: dataset.classes.ids[t.label] for t in clip.tracks.values()},
        accepted_track_ids=[track.id for track in clip.tracks.values() if track.accepted],
        neg_category_ids=[],  # finding nothing does not prove that nothing is there
        not_exhaustive_category_ids=[],
        segmentations=_iter_segmentations(clip, annotated),
    )


def _iter_segmentations(clip: ClipView, annotated: set[str] | None) -> Iterator[dict[int, object]]:
    for index, _, masks in clip.iter_frames():
        if annotated is None or get_frame_name(clip, index) in annotated:
            yield {
                mask.track_id: {
                    "rle": rle.compress(mask.runs, clip.size_wh),
                    "score": round(clip.tracks[mask.track_id].score, SCORE_DIGITS),
                    "is_gt": False,
                }
                for mask in masks
            }
