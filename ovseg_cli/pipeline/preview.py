"""Labelling a few frames, each by itself, onto a contact sheet."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.pipeline.inputs import Notify, find_sources
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.store.output_directory import refuse_overwriting
from ovseg_cli.video import contact_sheet
from ovseg_cli.video.drawing import draw_tracks


def write_preview(
    inputs: Sequence[Path], segmenter: Segmenter, count: int, sheet: Path, notify: Notify
) -> tuple[Counter[str], RejectionStats]:
    """Returns the number of masks of each class, and what was left out."""
    examples = segmenter.wanted.example_images
    sources = find_sources(inputs, skipped=[*examples, sheet], notify=notify)
    refuse_overwriting([*(file for source in sources for file in source.files), *examples], [sheet])
    contact_sheet.check_target(sheet)
    shares = Counter(sources[(2 * n + 1) * len(sources) // (2 * count)] for n in range(count))
    readers = {source: source.open() for source in shares}
    tiles, counts, tally = [], Counter[str](), RejectionStats()
    for source, reader in readers.items():
        for frame in reader.sample(shares[source]):
            engine = segmenter.new_engine()
            [result] = engine.run([frame])
            captions = {track.id: f"{track.label} {track.score:.2f}" for track in result.tracks}
            draw_tracks(frame.image, result.masks, captions, shown_at=contact_sheet.TILE_SIDE)
            minutes, seconds = divmod(frame.seconds, 60)
            title = f"{minutes:.0f}:{seconds:04.1f}  {source.path.name}"
            tiles.append(contact_sheet.tile(frame.image, title))
            counts.update(track.label for track in result.tracks)
            tally.add(engine.tracker.state.stats)
    contact_sheet.write(sheet, tiles)
    return counts, tally
