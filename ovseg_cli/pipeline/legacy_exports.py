"""Identifying ovseg's files in an export that has no manifest, such as one written by 0.2.0."""

import re
from collections.abc import Collection
from pathlib import Path

from ovseg_cli.core.files import file_digest, value_digest
from ovseg_cli.store.managed_output import ROOT, UNVERIFIED

# The paths that 0.2.0 wrote in each directory. The one group that matches is the clip's name.
_LAYOUTS = {
    "ytvis-frames": r"JPEGImages/(.+)/[^/]+",
    "burst-frames": r"frames/[^/]+/[^/]+/(.+)/[^/]+",
    "cvat": r"([^/]+)\.xml|images/([^/]+)/frame_\d+\.png",
    "coco": r"annotations/instances_default\.json|images/default/([^/]+)/.+",
    "yolo": r"data\.yaml|(?:images|labels)/(?:train|val)/([^/]+)_\d+\.(?:jpg|txt)",
    "mots": r"tracks\.csv|([^/]+)\.txt|([^/]+)/img1/\d+\.jpg",
    "davis": r"tracks\.csv|Annotations/([^/]+)/\d+\.png|JPEGImages/([^/]+)/\d+\.jpg",
    "csv": r"tracks\.csv|frames/([^/]+)/\d+\.jpg",
}


def identify_export_files(
    format_name: str, target: Path, clip_names: Collection[str], export_digests: Collection[str]
) -> dict[str, str]:
    """Return the digest of each file that fits the format's layout, by its relative path.

    0.2.0 recorded one digest for a whole export. Unless these files match one of `export_digests`,
    any of them may have been changed, and all are `UNVERIFIED`.
    """
    if format_name not in _LAYOUTS:
        paths = {ROOT: target} if target.is_file() else {}
    else:
        candidates = {p.relative_to(target).as_posix(): p for p in sorted(target.rglob("*"))}
        paths = {
            name: path
            for name, path in candidates.items()
            if _fits_layout(format_name, name, clip_names) and _is_export_file(path)
        }
    if (
        export_digests
        and value_digest([list(paths), file_digest(*paths.values())]) in export_digests
    ):
        return {name: file_digest(path) for name, path in paths.items()}
    return dict.fromkeys(paths, UNVERIFIED)


def _fits_layout(format_name: str, name: str, clip_names: Collection[str]) -> bool:
    match = re.fullmatch(_LAYOUTS[format_name], name)
    return bool(match and (not match.lastindex or match[match.lastindex] in clip_names))


def _is_export_file(path: Path) -> bool:
    """0.2.0's digest omitted what file browsers and trainers create."""
    return path.is_file() and path.name != ".DS_Store" and path.suffix != ".cache"
