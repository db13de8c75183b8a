"""Turning what the user typed into the formats and options of an export."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ovseg_cli.core.class_names import clean_names, normalize_class_name
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.formats.options import NO_FILTER, ExportOptions
from ovseg_cli.formats.wording import format_names
from ovseg_cli.store.format_names import DEFAULT_FORMATS, FRAMES_ENDING, POLYGON_FORMATS
from ovseg_cli.store.index import Index
from ovseg_cli.store.output_directory import OutputDirectory


def resolve_names(options: ExportOptions, index: Index, out: OutputDirectory) -> ExportOptions:
    """Return `options` with its classes and clips spelt as they are stored."""
    labels = {normalize_class_name(label): label for label in index.classes.ids}
    class_names = clean_names(options.classes)
    if unknown := [name for name in class_names if normalize_class_name(name) not in labels]:
        raise OvsegError(f"{out.path} has no class {unknown[0]!r}")
    clip_names = dict.fromkeys(out.stored_names())
    return replace(
        options,
        classes=tuple(labels[normalize_class_name(name)] for name in class_names),
        clips=_resolve_clip_names(options.clips, clip_names, out),
        val_clips=_resolve_clip_names(options.val_clips, clip_names, out),
    )


def _resolve_clip_names(
    entries: tuple[str, ...], clip_names: Mapping[str, None], out: OutputDirectory
) -> tuple[str, ...]:
    """An entry is a clip's name or file, or else a list of those with commas."""

    def find_clip(text: str) -> str | None:
        candidates = text, text.strip(), Path(text.strip()).stem.lstrip(".")
        return next((name for name in candidates if name in clip_names), None)

    resolved = []
    for entry in entries:
        is_one_name = entry in clip_names or (find_clip(entry) and "," not in Path(entry).suffix)
        for text in [entry] if is_one_name else entry.strip(", ").split(","):
            if (name := find_clip(text)) is None:
                raise OvsegError(f"{out.path} has no clip {text!r}: {format_names([*clip_names])}")
            resolved.append(name)
    return tuple(dict.fromkeys(resolved))


def choose_formats(
    formats: list[str], options: ExportOptions, *, overlays: bool, has_exports: bool
) -> list[str]:
    """Return the formats that `options` apply to."""
    if options.tolerance is not None and not set(formats) & set(POLYGON_FORMATS):
        raise OvsegError(f"--tolerance needs a format with polygons: {', '.join(POLYGON_FORMATS)}")
    has_options = replace(options, val_clips=()) != NO_FILTER
    if not formats and not overlays and (has_options or not has_exports):
        return list(DEFAULT_FORMATS)
    return formats


def add_frame_exports(
    requested: Mapping[str, ExportOptions], recorded: Mapping[str, ExportOptions] | None = None
) -> dict[str, ExportOptions]:
    """Return `recorded` and `requested`, with the images of the formats that are single files.

    Images that exist follow their file's new filters, so that the two stay consistent.
    """
    combined = {**(recorded or {}), **requested}
    for name in (name for name in DEFAULT_FORMATS if name in requested):
        if requested[name].frames or name + FRAMES_ENDING in combined:
            combined[name + FRAMES_ENDING] = replace(requested[name], frames=True)
    return combined
