"""Replacing an export, overlay or summary without losing anything that the user put there.

A manifest lists the files that ovseg wrote. Only those are deleted, and only while unmodified; a
modified one is moved to `tracks/replaced/`, and any other file stays. A new version is staged whole
and recorded before the first file changes, so an interrupted update is completed by the next one.
"""

import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ovseg_cli.core.atomic import FileInUseError, remove, replace_file, write_atomically
from ovseg_cli.core.files import file_digest, file_stamp
from ovseg_cli.store.output_directory import OutputDirectory

ROOT = "."  # the relative path of the target itself
UNVERIFIED = ""  # the digest of a file that ovseg may have written, but cannot show unmodified
MAX_LOGGED_FILES = 20

_logger = logging.getLogger("ovseg")


@dataclass
class Manifest:
    """All paths are POSIX paths relative to the target. The field names are stored keys."""

    digests: dict[str, str] = field(default_factory=dict)
    directories: list[str] = field(default_factory=list)
    stamps: dict[str, str] = field(default_factory=dict)  # while these match, hashing is skipped
    origins: dict[str, str] = field(default_factory=dict)  # of images: which frame each one shows


class ManagedOutput:
    """A file or directory in an output directory. The caller holds that directory's lock."""

    def __init__(self, output_directory: OutputDirectory, target: Path) -> None:
        """Complete an interrupted update of `target`, if there is one."""
        self._output_directory, self.target = output_directory, target
        self._manifest_path = output_directory.get_manifest_path(target)
        self._staged = target.with_name(f".ovseg-staged-{target.name}")
        self._moved: list[tuple[Path, Path]] = []
        self._manifest, self.has_manifest, pending = Manifest(), False, None
        # Without a readable manifest, every file counts as the user's.
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            saved = json.loads(self._manifest_path.read_bytes())
            self._manifest, self.has_manifest = Manifest(**saved["current"]), True
            pending = saved["pending"] and Manifest(**saved["pending"])
        self._pending_error: FileInUseError | None = None  # raised by the next change
        try:
            if pending:
                self._apply(pending)
            remove(self._staged)
        except FileInUseError as error:
            self._pending_error = error

    def adopt_files(self, digests: dict[str, str]) -> None:
        """Treat these files, which were written without a manifest, as ovseg's."""
        directories = {parent.as_posix() for name in digests for parent in Path(name).parents}
        self._manifest = Manifest(digests, sorted(directories))

    def save_manifest(self, pending: Manifest | None = None) -> None:
        document = {"current": vars(self._manifest), "pending": pending and vars(pending)}
        self._manifest_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(self._manifest_path) as partial:
            partial.write_text(json.dumps(document), encoding="ascii")
        self.has_manifest = True

    def exists(self) -> bool:
        """Return False once the user has deleted every file that ovseg wrote."""
        names = self._manifest.digests or (ROOT,)
        return any(os.path.lexists(self.target / name) for name in names)

    def is_unmodified(self) -> bool:
        """Return whether every file is as ovseg wrote it. Added files are no modification."""
        is_complete = self.has_manifest and not self._pending_error
        return is_complete and all(map(self._is_unmodified, self._manifest.digests))

    def refresh_stamps(self) -> None:
        """Call while `is_unmodified`, so that a copied directory is hashed only once."""
        stamps = {name: file_stamp(self.target / name) for name in self._manifest.digests}
        if stamps != self._manifest.stamps:
            self._manifest.stamps = stamps
            self.save_manifest()

    def find_conflict(self, new: Manifest | None = None) -> Path | None:
        """Return a path that the user changed, deleted or created, and that `new` would displace.

        If `new` is None, the new version is not known yet, and any changed file is a conflict.
        """
        new, is_present = new or Manifest(), self.exists()
        for name in new.directories:
            if _blocks_directory(self.target / name):
                return self.target / name
        for name in self._manifest.digests | new.digests:
            if not os.path.lexists(path := self.target / name):
                if is_present and name in self._manifest.digests and name in new.digests:
                    return path
            elif not self._is_replaceable(name, new):
                return path
        return None

    @contextmanager
    def write(self) -> Iterator[Path]:
        """Yield a path at which to write the new version, which then replaces the target."""
        with self.stage() as (partial, new):
            yield partial
        self.commit(new)

    @contextmanager
    def stage(self) -> Iterator[tuple[Path, Manifest]]:
        """Yield a path for the new version, and a manifest that lists it once the block ends."""
        self._raise_pending_error()
        new = Manifest()
        self.target.parent.mkdir(exist_ok=True)
        with write_atomically(self._staged) as partial:
            yield partial, new
            for path in (partial, *partial.rglob("*")):
                name = path.relative_to(partial).as_posix()
                if path.is_dir():
                    new.directories.append(name)
                else:
                    new.digests[name] = file_digest(path)

    def keep_file(self, name: str, origin: str, new: Manifest) -> bool:
        """Return whether the target's file `name` has this `origin`, and so need not be staged."""
        new.origins[name] = origin
        if self._manifest.origins.get(name) != origin or not self._is_unmodified(name):
            return False
        new.digests[name] = self._manifest.digests[name]
        new.stamps[name] = file_stamp(self.target / name)
        return True

    def discard_staged(self) -> None:
        remove(self._staged)

    def commit(self, new: Manifest, *, keep_previous: bool = False) -> None:
        """Replace the target by the staged version. `keep_previous` deletes no differing file."""
        self._raise_pending_error()
        if keep_previous:
            self._manifest.digests = dict.fromkeys(self._manifest.digests, UNVERIFIED)
            self._manifest.stamps = {}
        self.save_manifest(pending=new)
        try:
            self._apply(new)
        except KeyboardInterrupt:
            self._apply(new)  # only renames are left, and a mixture of versions misleads
            raise

    def delete(self, *, keep_previous: bool = False) -> None:
        if os.path.lexists(self.target):
            if not self.has_manifest and not self.target.is_dir():
                self._manifest.digests.setdefault(ROOT, UNVERIFIED)
            self.commit(Manifest(), keep_previous=keep_previous)

    def _raise_pending_error(self) -> None:
        if self._pending_error:
            raise self._pending_error

    def _apply(self, new: Manifest) -> None:
        """Idempotent, so that it can be repeated after an interruption at any point."""
        old = self._manifest
        try:
            self._delete_files(name for name in old.digests if name not in new.digests)
            for name in sorted(set(old.directories) - set(new.directories), key=_get_depth)[::-1]:
                with suppress(OSError):  # it contains the user's files, or is gone
                    (self.target / name).rmdir()
            for name in sorted(new.directories, key=_get_depth):
                if _blocks_directory(path := self.target / name):
                    self._move_aside(path)
                path.mkdir(exist_ok=True)
            # Tables come last, so that one that is open in a spreadsheet holds back no other file.
            for name in sorted(new.digests, key=lambda name: name.endswith(".csv")):
                self._install_file(name, new)
        except PermissionError as error:
            raise FileInUseError(
                f"cannot change {error.filename}, which is open in another program or read-only: "
                "close it and run the same command again"
            ) from error
        finally:
            self._log_moved_files()
        self._manifest = new
        self.save_manifest()
        remove(self._staged)

    def _delete_files(self, names: Iterable[str]) -> None:
        for name in names:
            if self._is_unmodified(name):
                (self.target / name).unlink()
            elif (path := self.target / name).is_file():
                self._move_aside(path)

    def _install_file(self, name: str, new: Manifest) -> None:
        staged, path = self._staged / name, self.target / name
        if not staged.exists():
            return
        if self._manifest.digests.get(name) != new.digests[name] or not self._is_unmodified(name):
            if os.path.lexists(path) and not self._is_replaceable(name, new):
                self._move_aside(path)
            if staged.stat().st_dev == path.parent.stat().st_dev:
                replace_file(staged, path)
            else:
                shutil.move(staged, path)
        new.stamps[name] = file_stamp(path)

    def _is_replaceable(self, name: str, new: Manifest) -> bool:
        if self._is_unmodified(name):
            return True
        path = self.target / name
        return name in new.digests and _is_file(path) and file_digest(path) == new.digests[name]

    def _is_unmodified(self, name: str) -> bool:
        digest, path = self._manifest.digests.get(name), self.target / name
        if not digest or not _is_file(path):
            return False
        return file_stamp(path) == self._manifest.stamps.get(name) or file_digest(path) == digest

    def _move_aside(self, path: Path) -> None:
        self._moved.append((path, self._output_directory.move_aside(path)))

    def _log_moved_files(self) -> None:
        moved, self._moved = self._moved, []
        for path, destination in moved[:MAX_LOGGED_FILES]:
            _logger.warning(
                "Warning: %s may contain work that ovseg cannot reproduce: moved to %s",
                path,
                destination,
            )
        if omitted_count := len(moved[MAX_LOGGED_FILES:]):
            _logger.warning(
                "Warning: %d more files of %s were moved to %s",
                omitted_count,
                self.target,
                self._output_directory.replaced,
            )


def _is_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _blocks_directory(path: Path) -> bool:
    """A link to a directory does not: a large export may have been moved to another disk."""
    return os.path.lexists(path) and not path.is_dir()


def _get_depth(name: str) -> int:
    return len(Path(name).parts)
