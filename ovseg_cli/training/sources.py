"""A user's stills and clips, packed once."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.files import file_digest
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.pipeline.inputs import find_videos
from ovseg_cli.training.coco import read_coco
from ovseg_cli.training.pack import Pack
from ovseg_cli.training.packing import FULL_SIDE, SMALL_SIDE, Packer

Tasks = list[Callable[[], None]]


@dataclass(frozen=True)
class Sources:
    coco: Path | None
    images: Path | None
    clips: Sequence[Path]
    classes: Sequence[str]
    small: bool

    def pack(
        self,
        folder: Path,
        models: ModelFolder,
        watch: Callable[[Tasks], Iterable[Callable[[], None]]],
    ) -> Pack:
        """Reuses the pack in `folder` if it was made from the same files."""
        stills = read_coco(self.coco) if self.coco else {}
        images = self.images or (self.coco.parent / "images" if self.coco else Path())
        videos = find_videos(self.clips)
        files = [*filter(None, [self.coco]), *(images / name for name in stills), *videos]
        origin = json.dumps([file_digest(*files), sorted(self.classes), self.small])
        record = folder / "origin.json"
        if Pack.exists(folder):
            if not record.exists() or record.read_text(encoding="ascii") != origin:
                raise OvsegError(f"{folder} was packed from other data: choose another --out")
            return Pack.load(folder)
        packer = Packer(models, folder, SMALL_SIDE if self.small else FULL_SIDE)
        tasks: Tasks = [
            partial(packer.add_still, images / n, objects) for n, objects in stills.items()
        ]
        tasks += [partial(packer.add_clip, v, self.classes, first_frame_only=False) for v in videos]
        for task in watch(tasks):
            task()
        record.write_text(origin, encoding="ascii")
        return packer.finish()
