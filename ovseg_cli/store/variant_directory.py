"""The layout of a `--to` directory, which has exports but no stores."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ovseg_cli.core.atomic import claiming, remove_partials
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.store.output_directory import OutputDirectory, is_own_folder


class VariantDirectory(OutputDirectory):
    @property
    def state_directory(self) -> Path:
        return self.path / ".ovseg"

    @property
    def replaced(self) -> Path:
        return self.state_directory / "replaced"

    def get_manifest_path(self, target: Path) -> Path:
        return self.state_directory / "manifests" / f"{target.relative_to(self.path)}.json"

    def check_location(self) -> None:
        if self.stored_names():
            raise OvsegError(f"{self.path} is an output directory of its own: choose another --to")
        if any(map(is_own_folder, (self.resolved_path, *self.resolved_path.parents))):
            raise OvsegError(f"{self.path} is inside a directory of ovseg's: choose another --to")

    def require_overwrite(self, problem: str) -> None:
        if not self.overwrite:
            raise OvsegError(f"{problem}: add --overwrite to replace it, or choose another --to")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with claiming(self.path):
            for directory in (self.state_directory, self.state_directory / "manifests"):
                remove_partials(directory)
            yield
