"""MOTChallenge boxes, as a tracker's results and as ground truth."""

from functools import partial
from pathlib import Path

from ovseg_cli.core.results import FrameMask
from ovseg_cli.formats.dataset import SCORE_DIGITS, ClipView, Dataset
from ovseg_cli.formats.mot_layout import SequenceWriter, is_pedestrian, note_skipped_frames
from ovseg_cli.formats.short_ids import open_key_file


def write(dataset: Dataset, directory: Path) -> None:
    writer, labels = SequenceWriter(dataset, directory, "MOT17"), list(dataset.classes.ids)
    # TrackEval scores only class 1 of the ground truth, which is the pedestrian.
    if position := next((n for n, label in enumerate(labels) if is_pedestrian(label)), 0):
        labels[0], labels[position] = labels[position], labels[0]
    class_ids = {label: class_id for class_id, label in enumerate(labels, 1)}
    exported_labels = set()
    with open_key_file(dataset, directory) as write_key_rows:
        for clip in dataset.iter_clips():
            write_key_rows(clip, {track_id: track_id for track_id in clip.tracks})
            note_skipped_frames(dataset, clip)
            sequence = writer.write_sequence(clip, ",", partial(_format_box, clip, class_ids))
            (sequence / "gt" / "labels.txt").write_text("\n".join(labels) + "\n", encoding="utf-8")
            exported_labels |= {track.label for track in clip.tracks.values()}
    if len(exported_labels) > 1:
        dataset.notes.append("result files have no class column: score one class, with --classes")


def _format_box(clip: ClipView, class_ids: dict[str, int], mask: FrameMask) -> tuple[str, str]:
    track, (left, top, width, height) = clip.tracks[mask.track_id], mask.box
    box = f"{track.id},{left + 1},{top + 1},{width},{height}"  # its pixels count from 1
    score = round(track.score, SCORE_DIGITS)
    return f"{box},{score},-1,-1,-1", f"{box},1,{class_ids[track.label]},1"
