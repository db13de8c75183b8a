"""The classes that a user asks for: labels, their prompts and examples, and things to reject."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ovseg_cli.core.class_names import MAX_CLASSES, clean_names, normalize_class_name
from ovseg_cli.core.errors import OvsegError

_WITH_BOX = re.compile(r"(.+)@([-\d\s.,]+)", re.DOTALL)


@dataclass(frozen=True)
class Example:
    image: Path
    box_xywh: tuple[int, ...] | None = None  # in pixels of the upright picture

    @classmethod
    def parse(cls, text: str, folder: Path = Path()) -> Self:
        """`IMAGE` or `IMAGE@X,Y,WIDTH,HEIGHT`."""
        folder = folder.absolute()
        if not (parts := _WITH_BOX.fullmatch(text)):
            return cls(folder / Path(text).expanduser())
        try:
            left, top, width, height = (round(float(number)) for number in parts[2].split(","))
        except (ValueError, OverflowError) as error:
            raise OvsegError(f"the box in {text!r} must be X,Y,WIDTH,HEIGHT in pixels") from error
        return cls(folder / Path(parts[1]).expanduser(), (left, top, width, height))


@dataclass(frozen=True)
class WantedClass:
    label: str
    prompts: tuple[str, ...] = ()
    examples: tuple[Example, ...] = ()
    threshold: float | None = None


@dataclass(frozen=True)
class Wanted:
    classes: tuple[WantedClass, ...]
    excluded: tuple[str, ...] = ()

    @classmethod
    def gather(cls, entries: Iterable[str | WantedClass], excluded: Iterable[str] = ()) -> Self:
        """A plain name is its own prompt. Entries with one label are joined."""
        classes: dict[str, WantedClass] = {}
        for entry in entries:
            for new in _cleaned(entry):
                old = classes.get(normalize_class_name(new.label), WantedClass(new.label))
                classes[normalize_class_name(new.label)] = WantedClass(
                    old.label,
                    tuple(clean_names(old.prompts + new.prompts)),
                    tuple(dict.fromkeys(old.examples + new.examples)),
                    old.threshold if new.threshold is None else new.threshold,
                )
            if len(classes) > MAX_CLASSES:
                raise OvsegError(f"more than {MAX_CLASSES:,} classes, which is the limit")
        wanted = cls(tuple(classes.values()), tuple(clean_names(excluded)))
        wanted._check()
        return wanted

    @property
    def labels(self) -> list[str]:
        return [entry.label for entry in self.classes]

    @property
    def example_images(self) -> list[Path]:
        return [example.image for entry in self.classes for example in entry.examples]

    def _check(self) -> None:
        if not self.classes:
            raise OvsegError(
                "no classes to look for: give --classes cat,dog or --classes-file FILE"
            )
        uses = {normalize_class_name(name): "excluded" for name in self.excluded}
        for entry in self.classes:
            if not entry.prompts and not entry.examples:
                raise OvsegError(f"the class {entry.label!r} needs a prompt or an example")
            use = f"a prompt for {entry.label!r}"
            for prompt in entry.prompts:
                if (other := uses.setdefault(normalize_class_name(prompt), use)) != use:
                    raise OvsegError(f"{prompt!r} is both {other} and {use}")
        if len(uses) + len(self.example_images) > 2 * MAX_CLASSES:
            raise OvsegError(f"more than {2 * MAX_CLASSES:,} prompts, which is the limit")


def _cleaned(entry: str | WantedClass) -> list[WantedClass]:
    """Nothing for a blank name."""
    if isinstance(entry, str):
        return [WantedClass(name, (name,)) for name in clean_names([entry])]
    if not (labels := clean_names([entry.label])):
        raise OvsegError("a class has an empty label")
    return [WantedClass(labels[0], entry.prompts, entry.examples, entry.threshold)]
