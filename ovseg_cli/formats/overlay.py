"""The source video with its tracks drawn on."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ovseg_cli.formats.dataset import ClipView
from ovseg_cli.video.drawing import draw_tracks, draw_trail
from ovseg_cli.video.frames import Frame
from ovseg_cli.video.writer import QUICK, write_video

CRF = 26


def write(clip: ClipView, path: Path) -> None:
    """A second pass over the video, so that captions show each track's final class and score."""
    frame_rate = clip.store.facts.frame_rate / clip.indices.step
    write_video(path, _draw_frames(clip), frame_rate, CRF, QUICK)


def _draw_frames(clip: ClipView) -> Iterator[Frame]:
    captions = {t.id: f"{t.label} #{t.id} {t.score:.2f}" for t in clip.tracks.values()}
    start_seconds = clip.store.seconds_at(clip.indices[0])
    trails: dict[int, deque[tuple[float, tuple[int, int]]]] = defaultdict(deque)
    for frame in clip.iter_images(clip.indices):
        masks = [m for m in clip.store.masks_in(frame.index) if m.track_id in captions]
        for mask in masks if clip.options.trails else ():
            trail, (left, top, width, height) = trails[mask.track_id], mask.box
            trail.append((frame.seconds, (left + width // 2, top + height // 2)))
            while trail[0][0] < frame.seconds - clip.options.trails:
                trail.popleft()
            draw_trail(frame.image, mask.track_id, [point for _, point in trail])
        draw_tracks(frame.image, masks, captions)
        yield replace(frame, seconds=frame.seconds - start_seconds)
