"""MOTSChallenge masks, as a tracker's results and as ground truth."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from ovseg_cli.core import rle
from ovseg_cli.core.class_names import normalize_class_name
from ovseg_cli.core.results import FrameMask
from ovseg_cli.formats.dataset import ClipView, Dataset
from ovseg_cli.formats.mot_layout import SequenceWriter, is_pedestrian, note_skipped_frames
from ovseg_cli.formats.short_ids import check_track_count, number_tracks, open_key_file

CAR_CLASS, PEDESTRIAN_CLASS, IGNORE_CLASS = 1, 2, 10
IDS_PER_CLASS = 1000


def write(dataset: Dataset, directory: Path) -> None:
    writer, class_ids = SequenceWriter(dataset, directory, "MOTS"), map_class_ids(dataset)
    with open_key_file(dataset, directory) as write_key_rows:
        for clip in dataset.iter_clips():
            object_ids = assign_object_ids(dataset, clip, class_ids)
            write_key_rows(clip, object_ids)
            note_skipped_frames(dataset, clip)
            writer.write_sequence(clip, " ", partial(_format_fields, clip, object_ids))


def map_class_ids(dataset: Dataset) -> dict[str, int]:
    """Give cars and pedestrians the ids that the scorers expect, and no other class those ids."""
    ids = dataset.classes.ids
    reserved = {label: PEDESTRIAN_CLASS for label in ids if is_pedestrian(label)}
    reserved |= {
        label: CAR_CLASS for label in ids if normalize_class_name(label) in ("car", "cars")
    }
    if reserved:
        dataset.notes.append(
            f"cars are class {CAR_CLASS} and people class {PEDESTRIAN_CLASS}, as in the scorers; "
            f"other class ids are {IGNORE_CLASS} higher"
        )
        return {label: class_id + IGNORE_CLASS for label, class_id in ids.items()} | reserved
    if max(ids.values(), default=0) >= IGNORE_CLASS:
        dataset.notes.append(f"class ids from {IGNORE_CLASS}, its ignore region, are one higher")
    return {label: class_id + (class_id >= IGNORE_CLASS) for label, class_id in ids.items()}


def assign_object_ids(
    dataset: Dataset, clip: ClipView, class_ids: dict[str, int]
) -> dict[int, int]:
    track_ids_by_class = defaultdict(list)
    object_ids: dict[int, int] = {}
    for track in clip.tracks.values():
        track_ids_by_class[class_ids[track.label]].append(track.id)
    for class_id, track_ids in track_ids_by_class.items():
        check_track_count(clip, len(track_ids), IDS_PER_CLASS - 1)
        instance_ids = {track_id: track_id for track_id in track_ids}
        if max(track_ids) >= IDS_PER_CLASS:
            instance_ids = number_tracks(track_ids)
            dataset.notes.append(f"{clip.name}: the ids of class {class_id} are renumbered to fit")
        object_ids |= {key: class_id * IDS_PER_CLASS + n for key, n in instance_ids.items()}
    return object_ids


def format_mask(clip: ClipView, object_ids: dict[int, int], mask: FrameMask) -> str:
    """Return the fields that follow the frame number."""
    object_id, (width, height) = object_ids[mask.track_id], clip.size_wh
    counts = rle.compress(mask.runs, clip.size_wh)
    return f"{object_id} {object_id // IDS_PER_CLASS} {height} {width} {counts}"


def _format_fields(clip: ClipView, object_ids: dict[int, int], mask: FrameMask) -> tuple[str, str]:
    fields = format_mask(clip, object_ids, mask)
    return fields, fields
