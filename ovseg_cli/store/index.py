"""An output directory's record of its clips, their ids, and the exports that ovseg wrote."""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from ovseg_cli.core.atomic import write_atomically
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.store.check import check_store
from ovseg_cli.store.clip_state import ClipState
from ovseg_cli.store.errors import UnreadableStoreError
from ovseg_cli.store.listing import Classes, Listing
from ovseg_cli.store.locating import locate_sources, read_size
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.store.registry import read_registry, update_registry
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.video.source import Source

VERSION = 2  # version 1 lacks `last_clip_id`, and the fields of `Entry` from `digest` on


@dataclass
class Entry:
    listing: Listing
    source: Source
    stamp: str = ""  # of the source, when it was last known to match the store
    overlay: str = ""  # the store's revision that the overlay shows
    digest: str = ""  # of the source's content; empty until the clip has a store
    relative_path: str = ""  # of the source, from the output directory
    size: int | None = None  # of the source's first file, in bytes
    state: str = ""  # these two are of the latest run of `segment`, for the summary
    error: str = ""


@dataclass
class Written:
    """One export."""

    options: dict[str, Any]
    signature: str = ""  # of all that it was made from
    # Written by 0.2.0, for the export as a whole. A manifest now lists each file.
    stamp: str = ""
    digests: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Index:
    classes: Classes
    split: str = "train"
    clips: dict[str, Entry] = field(default_factory=dict)  # some may have no store yet
    exports: dict[str, Written] = field(default_factory=dict)
    last_clip_id: int = 0
    store_errors: dict[str, str] = field(default_factory=dict)  # by clip name; never saved

    @classmethod
    def load(cls, out: OutputDirectory) -> Self:
        """Stores that it does not list are adopted, so a directory needs only its stores."""
        index = cls._read(out) if out.index.exists() else cls(Classes.numbered([]))
        registry = read_registry(out.store_directory)
        index.classes = registry.classes
        ids = [entry.listing.id for entry in index.clips.values()]
        index.last_clip_id = max(index.last_clip_id, registry.last_clip_id, *ids)
        index._adopt_unlisted_stores(out)
        locate_sources(index.clips.values(), out.resolved_path)
        return index

    def add(self, name: str, source: Source) -> None:
        self.last_clip_id += 1
        self.clips[name] = Entry(Listing(self.last_clip_id, name), source)

    def finished(self, out: OutputDirectory) -> dict[str, Entry]:
        stored = set(out.stored_names())
        return {name: entry for name, entry in self.clips.items() if name in stored}

    def synchronize(self, out: OutputDirectory, states: Mapping[str, ClipState]) -> None:
        """Give the stores' new classes their ids, and copy ids and paths into the stores.

        Call it under the directory's lock, before an export shows an id.
        """
        with update_registry(out.store_directory) as registry:
            searched = [name for state in states.values() for name in state.classes]
            labels = sorted({label for state in states.values() for label in state.labels})
            self.classes = registry.classes = registry.classes.including([*searched, *labels])
            ids = [self.clips[name].listing.id for name in states]
            registry.last_clip_id = max([registry.last_clip_id, *ids])
        for name, state in states.items():
            entry = self.clips[name]
            entry.digest = state.video_digest
            if (size := read_size(entry.source)) is not None:
                entry.relative_path = out.make_relative(entry.source.path)
                entry.size = size if entry.size is None else entry.size
            if (identity := self._make_identity(entry, state)) != state.identity:
                reading, path = entry.source.to_dict(), str(entry.source.path)
                # The export reports a damaged store, and can read a write-protected one.
                with (
                    suppress(UnreadableStoreError, sqlite3.OperationalError),
                    TrackStore(out.store(name)) as store,
                    store.database,
                ):
                    store.note(identity=identity, name=name, source=path, reading=reading)
        self.save(out)

    def save(self, out: OutputDirectory) -> None:
        document = {
            "version": VERSION,
            "classes": asdict(self.classes),
            "split": self.split,
            "last_clip_id": self.last_clip_id,
            "clips": {
                name: vars(entry) | {"listing": vars(entry.listing), "source": vars(entry.source)}
                for name, entry in self.clips.items()
            },
            "exports": {name: asdict(written) for name, written in self.exports.items()},
        }
        with write_atomically(out.index) as partial:
            partial.write_text(json.dumps(document, default=str), encoding="ascii")

    def _make_identity(self, entry: Entry, state: ClipState) -> dict[str, Any]:
        """Return what a store records so that a lost index can be rebuilt, as JSON values."""
        listing = vars(entry.listing).items()
        return {
            "listing": {key: list(v) if isinstance(v, tuple) else v for key, v in listing},
            "split": self.split,
            "relative_path": entry.relative_path,
            "size": entry.size,
            "class_ids": {name: self.classes.ids[name] for name in (*state.classes, *state.labels)},
        }

    def _adopt_unlisted_stores(self, out: OutputDirectory) -> None:
        """Each keeps the id that it records, unless another store has that id."""
        stored_names = out.stored_names()
        if not (unlisted := [name for name in stored_names if name not in self.clips]):
            return
        used_ids = {self.clips[name].listing.id for name in stored_names if name in self.clips}
        adopted: dict[str, Entry] = {}
        for name in unlisted:
            try:
                adopted[name], split = _read_entry(out, name)
            except UnreadableStoreError as error:
                self.store_errors[name] = str(error)
            else:
                self.split = self.split if self.clips else split
        without_id = []
        for entry in adopted.values():
            if entry.listing.id in used_ids or entry.listing.id < 0:
                without_id.append(entry)
            used_ids.add(entry.listing.id)
        self.last_clip_id = max([self.last_clip_id, *used_ids])
        for entry in without_id:
            self.last_clip_id += 1
            entry.listing = replace(entry.listing, id=self.last_clip_id)
        adopted_ids = {entry.listing.id for entry in adopted.values()}  # some were renamed
        kept = [item for item in self.clips.items() if item[1].listing.id not in adopted_ids]
        self.clips = dict(sorted([*kept, *adopted.items()], key=lambda item: item[1].listing.id))

    @classmethod
    def _read(cls, out: OutputDirectory) -> Self:
        try:
            saved = json.loads(out.index.read_bytes())
            if saved["version"] not in (1, VERSION):
                raise OvsegError(f"{out.index} has format {saved['version']}: use a newer ovseg")
            clips = {name: _decode_entry(**entry) for name, entry in saved["clips"].items()}
            exports = {name: Written(**entry) for name, entry in saved["exports"].items()}
            classes, last_clip_id = Classes(**saved["classes"]), saved.get("last_clip_id", 0)
            return cls(classes, saved["split"], clips, exports, last_clip_id)
        except (ValueError, KeyError, TypeError) as error:
            raise OvsegError(f"{out.index} is damaged: delete it, and it is made again") from error


def list_finished_entries(out: OutputDirectory) -> list[Entry]:
    """It needs no lock, and `out` need not exist."""
    return list(Index.load(out).finished(out).values()) if out.store_directory.is_dir() else []


def _read_entry(out: OutputDirectory, name: str) -> tuple[Entry, str]:
    """Return the entry and the split that a store records. The id is -1 if it records none."""
    with TrackStore(out.store(name)) as store:
        check_store(store)
        entry = Entry(Listing(-1, name), store.source, digest=store.facts.fingerprint["video"])
        if not (identity := store.get_metadata("identity")):
            return entry, "train"
        listing = _decode_listing(identity["listing"])
        entry.listing = listing if listing.frames else replace(listing, name=name)
        entry.relative_path, entry.size = identity["relative_path"], identity["size"]
        return entry, identity["split"]


def _decode_entry(listing: dict[str, Any], source: dict[str, Any], **rest: Any) -> Entry:
    return Entry(_decode_listing(listing), Source.from_dict(source.pop("path"), source), **rest)


def _decode_listing(values: dict[str, Any]) -> Listing:
    tuples: dict[str, Any] = {key: tuple(v) for key, v in values.items() if isinstance(v, list)}
    return Listing(**values | tuples)
