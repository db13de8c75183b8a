"""DAVIS 2017: a palette PNG for each frame, whose pixel values are object ids."""

import shutil
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from ovseg_cli.core import rle
from ovseg_cli.formats.dataset import ClipView, Dataset
from ovseg_cli.formats.short_ids import check_track_count, number_tracks, open_key_file
from ovseg_cli.video.palette import track_colour

MAX_TRACKS = 254  # 255 means "void"
MAX_UNSUPERVISED_TRACKS = 20  # the scorer exits at a higher id
RESOLUTION = "480p"  # the directory that the scorer reads, whatever the frames' size
PALETTE = bytes([0, 0, 0, *(part for index in range(1, 256) for part in track_colour(index))])


def write(dataset: Dataset, directory: Path) -> None:
    (sets_directory := directory / "ImageSets" / "2017").mkdir(parents=True)
    names = "".join(f"{clip.name}\n" for clip in dataset.clips)
    (sets_directory / "val.txt").write_text(names, encoding="utf-8", errors="surrogateescape")
    with open_key_file(dataset, directory, "unsupervised_id") as write_key_rows:
        for clip in dataset.iter_clips():
            check_track_count(clip, len(clip.tracks), MAX_TRACKS)
            images, annotations, unsupervised = (
                directory / name / RESOLUTION / clip.name
                for name in ("JPEGImages", "Annotations", "Annotations_unsupervised")
            )
            # The scorer takes every id up to the first frame's highest for an object.
            track_ids = sorted(clip.tracks, key=lambda key: next(clip.iter_masks(key))[0])
            ids = unsupervised_ids = number_tracks(track_ids)
            _write_masks(clip, ids, annotations)
            if len(ids) <= MAX_UNSUPERVISED_TRACKS:
                shutil.copytree(annotations, unsupervised)
            else:
                best_ids = _select_best_tracks(clip)
                unsupervised_ids = number_tracks([key for key in track_ids if key in best_ids])
                _write_masks(clip, unsupervised_ids, unsupervised)
                dataset.notes.append(
                    f"{clip.name}: Annotations_unsupervised has only the best "
                    f"{MAX_UNSUPERVISED_TRACKS} of {len(ids)} tracks, which is the scorer's limit"
                )
            write_key_rows(clip, ids, unsupervised_ids)
            clip.write_images(images, clip.get_numbered_name)  # the scorer requires them


def _select_best_tracks(clip: ClipView) -> set[int]:
    ranked = sorted(clip.tracks.values(), key=lambda track: (not track.accepted, -track.score))
    return {track.id for track in ranked[:MAX_UNSUPERVISED_TRACKS]}


def _write_masks(clip: ClipView, ids: dict[int, int], directory: Path) -> None:
    directory.mkdir(parents=True)
    for index, _, masks in clip.iter_frames():
        id_map = np.zeros(clip.size_wh[::-1], np.uint8)
        for mask in (mask for mask in masks if mask.track_id in ids):
            pixels = rle.decode(mask.runs, mask.box, clip.size_wh[1]).view(np.uint8)
            id_map[mask.region] |= pixels * ids[mask.track_id]
        image = Image.fromarray(id_map)
        image.putpalette(PALETTE)
        image.save(directory / f"{clip.format_index(index)}.png", compress_type=zlib.Z_RLE)
