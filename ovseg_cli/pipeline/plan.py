"""What a job labels, and what its outputs call things."""

from dataclasses import dataclass
from pathlib import Path

from ovseg_cli.store.listing import Classes, Listing
from ovseg_cli.video.frames import EVERYTHING, Selection
from ovseg_cli.video.source import Source


@dataclass(frozen=True)
class Plan:
    sources: list[Source]  # if empty, every clip of the output directory
    classes: Classes  # their ids count only with `listings`
    selection: Selection = EVERYTHING
    other_inputs: tuple[Path, ...] = ()  # never to be overwritten either
    # What a benchmark dictates: each source's name and listing, the split, and further formats.
    listings: dict[str, Listing] | None = None
    split: str = "train"
    formats: tuple[str, ...] = ()
    # The options that the user gave, as `get_options` names them. The others are remembered.
    # None means all of them.
    given_options: frozenset[str] | None = None
    assets: tuple[Path, ...] = ()  # example images and an aggregator, copied for later commands
