"""The class ids and spellings of an output directory, and its highest clip id.

They have a file and a lock of their own, since a correction may add a class while `segment` holds
the directory's lock. `index.json` and the stores hold copies, from which a lost file is rebuilt.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.store.errors import UnreadableStoreError
from ovseg_cli.store.listing import Classes
from ovseg_cli.store.output_directory import INDEX, list_store_names, lock_briefly
from ovseg_cli.store.track_store import TrackStore

VERSION = 1
FILE_NAME = "ids.json"


@dataclass
class Registry:
    classes: Classes
    last_clip_id: int = 0  # removed clips count too


def register_class(store_path: Path, name: str) -> tuple[str, bool]:
    """Return the directory's spelling of `name`, and whether this call gave it an id."""
    if label := read_registry(store_path.parent).classes.find_label(name):
        return label, False
    with update_registry(store_path.parent) as registry:
        label = registry.classes.find_label(name)  # another process may have added it
        registry.classes = registry.classes.including([label or name])
    return label or name, not label


def list_class_names(store_path: Path) -> list[str]:
    """Return every class of the store's directory, in the order of their ids."""
    return list(read_registry(store_path.parent).classes.ids)


def read_registry(store_directory: Path) -> Registry:
    path = store_directory / FILE_NAME
    try:
        saved = json.loads(path.read_bytes())
        if saved["version"] != VERSION:
            raise OvsegError(f"{path} has format {saved['version']}: use a newer ovseg")
        return Registry(Classes(**saved["classes"]), saved["last_clip_id"])
    except FileNotFoundError:
        return _rebuild_registry(store_directory)
    except (ValueError, KeyError, TypeError) as error:
        raise OvsegError(f"{path} is damaged: delete it, and it is made again") from error


@contextmanager
def update_registry(store_directory: Path) -> Iterator[Registry]:
    """Yield the registry under its lock, and save it if the block changes it."""
    from ovseg_cli.core.atomic import write_atomically  # too slow to load for most edits

    path = store_directory / FILE_NAME
    with lock_briefly(store_directory):
        registry = read_registry(store_directory)
        before = replace(registry)
        yield registry
        if registry != before or not path.exists():
            document = {"version": VERSION, **asdict(registry)}
            with write_atomically(path) as partial:
                partial.write_text(json.dumps(document), encoding="ascii")


def _rebuild_registry(store_directory: Path) -> Registry:
    """Labels that have no recorded id come last, by name, as 0.2.0 numbered them."""
    classes, last_clip_id = Classes.numbered([]), 0
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        saved = json.loads((store_directory / INDEX).read_bytes())
        classes, last_clip_id = Classes(**saved["classes"]), saved.get("last_clip_id", 0)
    recorded_ids, searched, labels = dict[str, int](), list[str](), set[str]()
    for path in (store_directory / f"{name}.sqlite" for name in list_store_names(store_directory)):
        with suppress(UnreadableStoreError), TrackStore(path) as store:
            recorded_ids |= (store.get_metadata("identity") or {}).get("class_ids", {})
            searched += store.facts.classes
            labels |= {track.label for track in store.tracks().values()}
    classes = classes.including_ids(recorded_ids).including([*searched, *sorted(labels)])
    return Registry(classes, last_clip_id)
