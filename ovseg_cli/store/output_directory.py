"""The layout of an output directory, its locks, and the guards against overwriting."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.store.format_names import FORMATS, place_of_export

STORES, OVERLAYS, RECORDINGS, INDEX = "tracks", "overlays", "recordings", "index.json"
MANIFESTS = f"{STORES}/.manifests"
_NON_STORE_PREFIXES = (".ovseg-", "._")  # our temporary files, and macOS's metadata files


def is_own_folder(folder: Path) -> bool:
    stores = folder.parent / STORES
    is_own_name = folder.name in (STORES, OVERLAYS, RECORDINGS, *FORMATS)
    markers = stores / INDEX, folder.parent / ".ovseg" / "exports.json"  # the second is of --to
    return is_own_name and (any(map(Path.exists, markers)) or any(stores.glob("*.sqlite")))


def list_store_names(store_directory: Path) -> list[str]:
    """Return the stems of the stores, sorted."""
    try:
        names = os.listdir(store_directory)  # noqa: PTH208 (ten times as quick as paths)
    except FileNotFoundError, NotADirectoryError:
        return []
    stems = (name.removesuffix(".sqlite") for name in names if name.endswith(".sqlite"))
    return sorted(stem for stem in stems if not stem.startswith(_NON_STORE_PREFIXES))


@contextmanager
def lock_briefly(store_directory: Path) -> Iterator[None]:
    """Guard a small file that a correction updates without the directory's lock."""
    from filelock import FileLock

    with FileLock(store_directory / ".ovseg.lock"):
        yield


@dataclass(frozen=True)
class OutputDirectory:
    path: Path
    overwrite: bool = False

    @cached_property
    def resolved_path(self) -> Path:
        return self.path.resolve()

    @cached_property
    def store_directory(self) -> Path:
        return self.path / STORES

    @property
    def index(self) -> Path:
        return self.path / STORES / INDEX

    @property
    def summary(self) -> Path:
        return self.path / "summary.csv"

    @property
    def replaced(self) -> Path:
        """The directory of displaced files that may contain the user's work."""
        return self.path / STORES / "replaced"

    def store(self, clip_name: str) -> Path:
        return self.store_directory / f"{clip_name}.sqlite"

    def stored_names(self) -> list[str]:
        return list_store_names(self.store_directory)

    def make_relative(self, path: Path) -> str:
        """Return the POSIX path from this directory to the resolved `path`."""
        try:
            return os.path.relpath(path, self.resolved_path).replace(os.sep, "/")
        except ValueError:  # it is on another Windows drive
            return path.as_posix()

    def overlay(self, clip_name: str) -> Path:
        return self.path.joinpath(OVERLAYS, f"{clip_name}.mp4")

    def list_overlay_names(self) -> list[str]:
        return [path.stem for path in (self.path / OVERLAYS).glob("*.mp4")]

    def unfinished(self, clip_name: str) -> Path:
        """A folder for the clip's work in progress."""
        return self.path / STORES / ".unfinished" / clip_name

    def get_lock_path(self, clip_name: str) -> Path:
        return self.path / STORES / ".locks" / f"{clip_name}.lock"

    def get_manifest_path(self, target: Path) -> Path:
        return self.path / MANIFESTS / f"{target.relative_to(self.path)}.json"

    def export(self, format_name: str) -> Path:
        return self.path / place_of_export(format_name)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        from ovseg_cli.core.atomic import claiming, remove_partials  # too slow to load for an edit

        with claiming(self.path):
            (self.path / STORES).mkdir(exist_ok=True)
            with lock_briefly(self.store_directory):
                for name in (STORES, OVERLAYS, MANIFESTS, f"{MANIFESTS}/{OVERLAYS}"):
                    remove_partials(self.path / name)
            yield

    def require_overwrite(self, problem: str) -> None:
        if not self.overwrite:
            raise OvsegError(f"{problem}: add --overwrite to replace it, or choose another --out")

    def retire(self, clip_name: str) -> Path:
        """Move a clip's store to where no export reads it, and return that place."""
        store_path = self.store(clip_name)
        destination = _move_to_numbered_path(store_path, self.replaced / store_path.name)
        if (journal := Path(f"{store_path}-journal")).exists():  # it belongs to that file alone
            journal.rename(f"{destination}-journal")
        return destination

    def move_aside(self, path: Path) -> Path:
        """Move `path` under `replaced`, and return its new path."""
        return _move_to_numbered_path(path, self.replaced / path.relative_to(self.path))


def _move_to_numbered_path(path: Path, base: Path) -> Path:
    """Move `path` to `base` with the first unused number before its suffix."""
    base.parent.mkdir(parents=True, exist_ok=True)
    candidates = (base.with_name(f"{base.stem}.{index}{base.suffix}") for index in count(1))
    return Path(shutil.move(path, next(p for p in candidates if not os.path.lexists(p))))


def refuse_overwriting(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """By inode, so links and file systems that ignore case cannot hide a clash."""
    existing = {_identity(path): path for path in outputs if path.exists()}
    if not existing:
        return
    files = list(filter(Path.exists, inputs))
    folders = {
        above
        for parent in {p.parent for p in files}
        for above in (parent, *parent.resolve().parents)
    }
    for path in (*files, *folders):
        if output := existing.get(_identity(path)):
            clash = "holds an input" if output.is_dir() else "is an input"
            raise OvsegError(f"{output} {clash} and would be overwritten: choose another --out")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
