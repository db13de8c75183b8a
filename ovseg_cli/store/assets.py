"""Copies of the example images and aggregators that fingerprints name by their SHA-256."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from ovseg_cli.core.atomic import remove_partials, write_atomically
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.files import file_digest
from ovseg_cli.store.output_directory import OutputDirectory


def find_asset(out: OutputDirectory, digest: str, option: str) -> Path:
    """`option` is the one with which the user gave the file."""
    if not (path := _get_asset_path(out, digest)).exists():
        raise OvsegError(f"{out.path} has no copy of the file of {option}: give that option again")
    return path


def _get_asset_path(out: OutputDirectory, digest: str) -> Path:
    return out.store_directory / ".assets" / digest


def save_assets(out: OutputDirectory, paths: Iterable[Path]) -> None:
    """The caller holds the directory's lock."""
    for path in paths:
        if not (target := _get_asset_path(out, file_digest(path))).exists():
            target.parent.mkdir(exist_ok=True)
            remove_partials(target.parent)
            with write_atomically(target) as partial:
                shutil.copyfile(path, partial)
