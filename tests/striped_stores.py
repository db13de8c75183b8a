"""Small track stores whose masks are ranges of whole columns."""

import numpy as np
from tracklets import FRAME_RATE

from ovseg_cli.core.mask_algebra import encode_array
from ovseg_cli.core.results import FinishedFrame, TrackSummary
from ovseg_cli.store.edits import StoreEditor
from ovseg_cli.store.track_store import ClipMetadata, TrackStore
from ovseg_cli.video.source import Source

FRAME_COUNT, WIDTH, HEIGHT = 6, 40, 24
THREE_TRACKS = [[(0, 10), (10, 20), (20, 30)]] * FRAME_COUNT


def make_mask(left, right, track=0):
    pixels = np.zeros((HEIGHT, WIDTH), bool)
    pixels[:, left:right] = True
    return encode_array(pixels, track_id=track)


def create_store(path):
    metadata = ClipMetadata("clip", "clip.mp4", FRAME_RATE, ["cat", "dog"], {"video": ""})
    store = TrackStore.create(path, metadata, Source(path))
    store.database.execute("PRAGMA synchronous = OFF")
    return store


def create_editor(path, columns=THREE_TRACKS):
    """`columns[frame][track - 1]` is a mask's left and right edge, or None."""
    store = create_store(path)
    for index, row in enumerate(columns):
        masks = [make_mask(*edges, track) for track, edges in enumerate(row, 1) if edges]
        tracks = [TrackSummary(mask.track_id, "cat", mask.track_id / 10) for mask in masks]
        store.add([FinishedFrame(index, index / 24, (WIDTH, HEIGHT), False, masks, tracks, ())])
    store.commit()
    return StoreEditor(store)


def read_owners(store):
    """Return the track id of each frame and column, and check that no masks overlap."""
    owners = np.zeros((len(store.indices), WIDTH), int)
    for frame in store.frames(()):
        for mask, pixels in zip(frame.masks, frame.to_arrays(), strict=True):
            assert not owners[frame.index, pixels[HEIGHT // 2]].any()
            owners[frame.index, pixels[HEIGHT // 2]] = mask.track_id
    return owners
