"""What a directory's exports were made from. The field names are stored keys."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from ovseg_cli.core.atomic import write_atomically
from ovseg_cli.core.errors import OvsegError

VERSION = 1
FILE_NAME = "exports.json"


@dataclass
class SplitRecord:
    subsets: dict[str, str] = field(default_factory=dict)  # by the digest of a clip's content
    is_given: bool = False  # by the user, so that later clips are for training


@dataclass
class ExportRecord:
    options: dict[str, Any]
    signature: str = ""  # of all that it was made from
    notes: list[str] = field(default_factory=list)
    clip_ids: list[int] = field(default_factory=list)  # of `options["clips"]`, which may be renamed


@dataclass
class ExportRecords:
    exports: dict[str, ExportRecord] = field(default_factory=dict)  # by format
    split: SplitRecord = field(default_factory=SplitRecord)
    variants: list[str] = field(default_factory=list)  # the `--to` directories, as relative paths
    overlay_signature: str = ""  # of the stores, when every overlay was last found up to date

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            saved = json.loads(path.read_bytes())
            if saved["version"] != VERSION:
                raise OvsegError(f"{path} has format {saved['version']}: use a newer ovseg")
            exports = {name: ExportRecord(**entry) for name, entry in saved["exports"].items()}
            split, variants = SplitRecord(**saved["split"]), list(saved["variants"])
            return cls(exports, split, variants, saved.get("overlay_signature", ""))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise OvsegError(
                f"{path} is damaged: delete it, and export each format again with its filters"
            ) from error

    def save(self, path: Path) -> None:
        text = json.dumps({"version": VERSION, **asdict(self)}).encode("ascii")
        if not path.exists() or path.read_bytes() != text:
            path.parent.mkdir(exist_ok=True)
            with write_atomically(path) as partial:
                partial.write_bytes(text)
