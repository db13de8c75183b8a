"""The directory of prepared models, which is filled on first use and repaired when damaged."""

import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from onnxruntime import InferenceSession
from platformdirs import user_cache_path

from ovseg_cli.core.atomic import remove_partials, write_atomically
from ovseg_cli.core.errors import OvsegError, describe
from ovseg_cli.core.files import file_digest
from ovseg_cli.models.checksums import (
    Integrity,
    check_integrity,
    record_checksum,
    write_with_checksum,
)
from ovseg_cli.models.device import LOGGER, Device
from ovseg_cli.models.manifest import GRAPHS

TOKENIZER_FILES = ("vocab.json", "merges.txt")

# Wraps the names of the graphs about to be prepared, for instance in a progress bar.
type Watcher = Callable[[list[str]], Iterable[str]]


@dataclass(frozen=True)
class ModelFolder:
    device: Device
    chosen_path: Path | None = None
    watch: Watcher = iter
    warn: Callable[[str], None] = LOGGER.warning

    @property
    def path(self) -> Path:
        return self.chosen_path or user_cache_path("ovseg", appauthor=False)

    def precision(self, name: str) -> str:
        if self.device.cuda:
            return "fp16" if GRAPHS[name].fp16 else "fp32"
        return "int8" if GRAPHS[name].int8 else "fp32"

    def model_path(self, name: str) -> Path:
        return self.path / f"{name}-{self.precision(name)}-{GRAPHS[name].digest}.onnx"

    def is_ready(self, name: str) -> bool:
        """Whether the files exist. Their contents are verified when they are opened."""
        extras = TOKENIZER_FILES if name == "text" else ()
        return self.model_path(name).is_file() and all((self.path / f).is_file() for f in extras)

    def is_damaged(self, name: str) -> bool:
        if name == "text" and self._find_damaged_tokenizer_file():
            return True
        return check_integrity(self.model_path(name)) is Integrity.DAMAGED

    def prepare(self, names: Iterable[str] = GRAPHS) -> None:
        """Safe to interrupt, and to call from several processes at once."""
        missing = [name for name in names if not self.is_ready(name)]
        if not missing:
            return
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = self.locked().acquire()
        except OSError as error:
            raise OvsegError(
                f"{self.path} lacks the {missing[0]} model, and cannot be written "
                f"({error.strerror}): give --models a writable directory, or have its owner run "
                "`ovseg models --prepare`"
            ) from error
        with lock:
            remove_partials(self.path)
            watched = self.watch(missing)
            self._download(missing)  # first, because the hub's client draws a bar of its own
            for name in watched:
                if not self.is_ready(name):  # another process may have held the lock
                    self._build(name)

    def verify(self, name: str) -> None:
        """Prepare model `name` if it is missing, and again if it is damaged."""
        self.prepare([name])
        if name == "text":
            self.verify_tokenizer()
        path = self.model_path(name)
        match check_integrity(path):
            case Integrity.DAMAGED:
                self._repair(name, path)
            case Integrity.UNVERIFIED:
                with suppress(OSError):  # a read-only directory is used as it is
                    self._add_checksum(name)

    def verify_tokenizer(self) -> None:
        self.prepare(["text"])
        if path := self._find_damaged_tokenizer_file():
            self._repair("text", path)

    def open(self, name: str) -> InferenceSession:
        self.verify(name)
        return self.open_file(self.model_path(name))

    def open_file(self, path: Path) -> InferenceSession:
        try:
            return self.device.open(path)
        except OvsegError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no base class
            if self.device.cuda:  # such as a full GPU, which a new file would not help
                raise OvsegError(f"cannot load {path} on CUDA ({error})") from error
            raise OvsegError(f"cannot load {path} ({error}): delete it and run again") from error

    def locked(self) -> FileLock:
        return FileLock(self.path / ".ovseg-models.lock")

    def _find_damaged_tokenizer_file(self) -> Path | None:
        expected = GRAPHS["text"].checkpoint.sha256
        paths = (self.path / file_name for file_name in TOKENIZER_FILES)
        return next((p for p in paths if p.is_file() and file_digest(p) != expected[p.name]), None)

    def _repair(self, name: str, damaged_path: Path) -> None:
        try:
            with self.locked():
                if not self.is_damaged(name):  # another process may have held the lock
                    return
                self._build(name)
        except (OvsegError, OSError) as error:
            raise OvsegError(
                f"{damaged_path} is damaged (wrong checksum), and cannot be prepared again: "
                f"{describe(error)}"
            ) from error
        self.warn(f"{damaged_path} was damaged (wrong checksum), and has been prepared again")

    def _add_checksum(self, name: str) -> None:
        """The file may be damaged already, so it is rebuilt if that needs no download."""
        with self.locked():
            from ovseg_cli.models.download import is_cached

            if check_integrity(path := self.model_path(name)) is not Integrity.UNVERIFIED:
                return
            if is_cached(GRAPHS[name].checkpoint, "model.safetensors"):
                self._build(name)
            else:
                record_checksum(path)

    def _download(self, names: list[str]) -> None:
        # Imported late because a warm start needs neither the hub's client nor the quantiser.
        from ovseg_cli.models.download import fetch

        for name in names:
            fetch(GRAPHS[name].checkpoint, "model.safetensors")

    def _build(self, name: str) -> None:
        """Write those of the model's files that do not match their checksums."""
        from ovseg_cli.models.download import fetch
        from ovseg_cli.models.prepare import build_model

        graph = GRAPHS[name]
        for file_name in TOKENIZER_FILES if name == "text" else ():
            path = self.path / file_name
            if not path.is_file() or file_digest(path) != graph.checkpoint.sha256[file_name]:
                with write_atomically(path) as partial:
                    shutil.copyfile(fetch(graph.checkpoint, file_name), partial)
        if check_integrity(self.model_path(name)) is not Integrity.VERIFIED:
            with write_with_checksum(self.model_path(name)) as partial:
                build_model(graph, partial, self.precision(name))
