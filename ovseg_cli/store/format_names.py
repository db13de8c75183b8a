"""The formats' names and paths. Light to import, for `--help`."""

from collections.abc import Iterable

from ovseg_cli.core.errors import OvsegError

DEFAULT_FORMATS = ("ytvis", "burst")  # files; their images are exports of their own
YOLO_FORMATS = ("yolo", "yolo-detect")
POLYGON_FORMATS = ("cvat", "yolo")
SPLIT_FORMATS = ("coco", *YOLO_FORMATS)
FORMATS = (
    *DEFAULT_FORMATS,
    "cvat",
    "coco",
    *YOLO_FORMATS,
    "mot",
    "mots",
    "kitti-mots",
    "davis",
    "csv",
)
FRAMES_ENDING = "-frames"


def check_formats(names: Iterable[str]) -> None:
    if unknown := [name for name in names if name not in FORMATS]:
        raise OvsegError(f"there is no format {unknown[0]!r}: choose from {', '.join(FORMATS)}")


def place_of_export(name: str) -> str:
    is_file = name in (*DEFAULT_FORMATS, "ytvis-results")
    return f"{name}.json" if is_file else name.removesuffix(FRAMES_ENDING)
