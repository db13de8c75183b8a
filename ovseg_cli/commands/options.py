"""Options that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.settings import DEFAULT_THRESHOLD, MAX_OBJECTS_LIMIT, Preset
from ovseg_cli.store.format_names import FORMATS, check_formats

if TYPE_CHECKING:
    from ovseg_cli.detection.queries import Wanted
    from ovseg_cli.models.folder import ModelFolder

CLASSES, TRACKING, OUTPUT = "Classes", "Tracking", "Output"


class DeviceName(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


DeviceOption = Annotated[
    DeviceName,
    typer.Option(
        "--device", help="auto takes CUDA if a model runs on it.", rich_help_panel="Models"
    ),
]
ModelsOption = Annotated[
    Path | None,
    typer.Option(
        "--models",
        metavar="DIR",
        envvar="OVSEG_MODELS",
        help="Where prepared models are kept. A prepared folder works offline.",
        show_default="your cache folder",
        rich_help_panel="Models",
    ),
]
ClassesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--classes", metavar="A,B", help="Names or phrases to look for.", rich_help_panel=CLASSES
    ),
]
ClassesFileOption = Annotated[
    Path | None,
    typer.Option(
        "--classes-file",
        metavar="FILE",
        help="Names one a line, or in CSV, JSON, YAML or CVAT XML; or a .toml file of "
        "prompts and thresholds.",
        rich_help_panel=CLASSES,
    ),
]
ExcludeOption = Annotated[
    list[str] | None,
    typer.Option("--exclude", metavar="A,B", help="Things to reject.", rich_help_panel=CLASSES),
]
ExampleOption = Annotated[
    list[str] | None,
    typer.Option(
        "--example",
        metavar="LABEL=IMAGE",
        help="Find things like this picture. Add @X,Y,WIDTH,HEIGHT for a part of it.",
        rich_help_panel=CLASSES,
    ),
]
PresetOption = Annotated[
    Preset, typer.Option("--preset", help="Speed against accuracy.", rich_help_panel=TRACKING)
]


def is_a_number(value: float | None) -> float | None:
    if value != value:
        raise typer.BadParameter("it is not a number")
    return value


ThresholdOption = Annotated[
    float | None,
    typer.Option(
        "--threshold",
        metavar="SCORE",
        min=0,
        max=1,
        callback=is_a_number,
        help="Keep tracks whose probability is at least this.",
        show_default=str(DEFAULT_THRESHOLD),
        rich_help_panel=TRACKING,
    ),
]
MaxObjectsOption = Annotated[
    int,
    typer.Option(
        "--max-objects",
        metavar="N",
        min=1,
        max=MAX_OBJECTS_LIMIT,
        help="Follow at most this many at a time.",
        rich_help_panel=TRACKING,
    ),
]
MinAreaOption = Annotated[
    int,
    typer.Option(
        "--min-area", metavar="PIXELS", min=0, help="Drop smaller masks.", rich_help_panel=TRACKING
    ),
]


RunArgument = Annotated[Path, typer.Argument(metavar="OUT", help="The --out of `ovseg segment`.")]
FormatOption = Annotated[
    list[str] | None,
    typer.Option(
        "--format", metavar="A,B", help=f"Of {', '.join(FORMATS)}.", rich_help_panel=OUTPUT
    ),
]
FramesOption = Annotated[
    bool,
    typer.Option("--frames", help="Also write the labelled frames.", rich_help_panel=OUTPUT),
]
OverwriteOption = Annotated[
    bool,
    typer.Option(
        "--overwrite", help="Replace earlier results that differ.", rich_help_panel=OUTPUT
    ),
]


def open_models(folder: Path | None, device: str) -> ModelFolder:
    from ovseg_cli.commands import terminal
    from ovseg_cli.models.device import choose_device
    from ovseg_cli.models.folder import ModelFolder

    selected_device = choose_device(device, terminal.warn)
    return ModelFolder(selected_device, folder, terminal.watch_preparing, terminal.warn)


def read_formats(lists: list[str] | None) -> list[str]:
    names = list(filter(None, (name.strip().lower() for name in split_commas(lists))))
    check_formats(names)
    return list(dict.fromkeys(names))


def parse_time(text: str) -> float:
    """Seconds, `mm:ss` or `hh:mm:ss`."""
    if not re.fullmatch(r"(\d+:([0-5]?\d:)?[0-5]?\d|\d+|(?=\.\d))(\.\d*)?s?", text.strip()):
        raise typer.BadParameter(f"{text!r} is not a time: give seconds, as in 90.5, or mm:ss")
    parts = reversed(text.strip().removesuffix("s").split(":"))
    return sum(float(part) * 60**place for place, part in enumerate(parts))


def parse_region(text: str | None) -> tuple[int, ...] | None:
    """Numbers may be separated by commas, semicolons or spaces, and grouped in brackets."""
    if text is None or text.strip().lower() == "none":
        return None
    parts = re.findall(r"[^\s,;()\[\]]+", text)
    if not parts or not all(re.fullmatch(r"-?\d{1,9}(\.\d*)?", part) for part in parts):
        raise OvsegError(
            f"--region takes X,Y,WIDTH,HEIGHT or X1,Y1,X2,Y2,X3,Y3,... in pixels, not {text!r}"
        )
    if max(map(float, parts)) <= 1:
        raise OvsegError(f"--region takes pixels, not fractions of the frame: {text!r}")
    return tuple(round(float(part)) for part in parts)


def read_wanted(
    classes: list[str] | None,
    classes_file: Path | None,
    exclude: list[str] | None = None,
    examples: list[str] | None = None,
) -> Wanted:
    from ovseg_cli.core.class_files import read_class_file
    from ovseg_cli.detection.class_table import read_class_table
    from ovseg_cli.detection.queries import Example, Wanted, WantedClass

    entries: list[str | WantedClass] = [*split_commas(classes)]
    excluded = split_commas(exclude)
    if classes_file and classes_file.suffix.lower() == ".toml":
        table = read_class_table(classes_file)
        entries, excluded = entries + list(table[0]), excluded + table[1]
    elif classes_file:
        entries += read_class_file(classes_file)
    for text in examples or []:
        label, _, image = (part.strip() for part in text.partition("="))
        if not label or not image:
            raise OvsegError(f"--example takes LABEL=IMAGE, not {text!r}")
        entries.append(WantedClass(label, examples=(Example.parse(image),)))
    return Wanted.gather(entries, excluded)


def split_commas(lists: list[str] | None) -> list[str]:
    return [entry for listed in lists or [] for entry in listed.split(",")]
