"""Completing a command's options from those that the directory's clips were labelled with."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from ovseg_cli.core.class_names import normalize_class_name
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.settings import Interpolation, Preset, Propagation, Settings
from ovseg_cli.detection.queries import Example, Wanted, WantedClass
from ovseg_cli.store.assets import find_asset
from ovseg_cli.store.clip_state import ClipState
from ovseg_cli.store.fingerprints import Fingerprint, get_options
from ovseg_cli.store.listing import Classes
from ovseg_cli.store.output_directory import OutputDirectory

NO_CLASSES_MESSAGE = "no classes to look for: give --classes cat,dog or --classes-file FILE"
_PER_CLIP_OPTIONS = "start", "end"  # a new clip does not inherit these


@dataclass(frozen=True)
class Choices:
    """A clip's classes, as a fingerprint lists them, and its options, as `get_options` does."""

    classes: dict[str, Any]
    options: dict[str, Any]

    @classmethod
    def from_state(cls, state: ClipState) -> Self:
        classes = state.fingerprint["classes"]
        ordered = {name: classes[name] for name in state.classes if name in classes}
        return cls(ordered, get_options(state.fingerprint))


def find_usual_choices(states: Collection[ClipState]) -> Choices:
    """Return every class of these clips, and for each option the value that most of them have.

    A tie goes to the clip that has been changed least, so one clip's new settings stay its own.
    """
    classes: dict[str, list[Any]] = {}
    options: dict[str, list[Any]] = {}
    for state in sorted(states, key=lambda state: state.update_count):
        choices = Choices.from_state(state)
        for label, definition in choices.classes.items():
            classes.setdefault(label, []).append(definition)
        ignored = _PER_CLIP_OPTIONS + ("causal", "interpolation") * state.is_live
        for key, value in choices.options.items():
            if key not in ignored:
                options.setdefault(key, []).append(value)
    return Choices(*({k: _find_mode(v) for k, v in each.items()} for each in (classes, options)))


def merge_choices(
    requested: Choices, given: Collection[str] | None, known: Choices, usual: Choices
) -> Choices:
    """Take from `known` the classes, if none are requested, and each option not in `given`.

    A bare name in `--classes` keeps the prompts, examples and threshold that it has in `known`,
    or else in `usual`.
    """
    classes = requested.classes or known.classes
    if not classes:
        raise OvsegError(NO_CLASSES_MESSAGE)
    if given is None:
        return Choices(classes, requested.options)
    if "classes_file" not in given:
        classes = {
            label: known.classes.get(label) or usual.classes.get(label, entry)
            if entry == [[normalize_class_name(label)], [], None]
            else entry
            for label, entry in classes.items()
        }
    options = {
        key: value if key in given else known.options.get(key, value)
        for key, value in requested.options.items()
    }
    if options["causal"] and options["interpolation"] not in (None, Interpolation.CAUSAL):
        options |= {"causal": False} if "interpolation" in given else {"interpolation": None}
    return Choices(classes, options)


def respell_classes(classes: dict[str, Any], table: Classes) -> dict[str, Any]:
    return {
        label if label in table.ids else table.find_label(label) or label: definition
        for label, definition in classes.items()
    }


def make_fingerprint(choices: Choices, job: Fingerprint) -> Fingerprint:
    """Return a segmenter's fingerprint with these choices and the models of `job`.

    An excluded name that has since become a prompt is no longer excluded.
    """
    options, excluded = choices.options, choices.options["exclude"]
    if excluded:
        prompts = {normalize_class_name(p) for entry in choices.classes.values() for p in entry[0]}
        excluded = [name for name in excluded if name not in prompts]
    return job | {
        "classes": choices.classes,
        "excluded": excluded,
        "settings": {key: options[key] for key in job["settings"]},
        "aggregator": options["aggregator"] or job["aggregator"],
        "custom_aggregator": bool(options["aggregator"]),
    }


def decode_classes(
    fingerprint: Fingerprint, out: OutputDirectory, given: Mapping[str, WantedClass]
) -> Wanted:
    """`given` has the command's classes, by the `repr` of their prompts and examples."""
    classes = []
    for label, (prompts, examples, threshold) in fingerprint["classes"].items():
        if known := given.get(repr([prompts, examples])):
            classes.append(replace(known, label=label, threshold=threshold))
            continue
        # A fingerprint sorts the prompts. The label's own comes first, as users tend to list it.
        ordered = sorted(prompts, key=normalize_class_name(label).__ne__)
        images = [
            Example(find_asset(out, d, "--example"), tuple(box) or None) for d, box in examples
        ]
        classes.append(WantedClass(label, tuple(ordered), tuple(images), threshold))
    return Wanted(tuple(classes), tuple(fingerprint["excluded"]))


def decode_settings(fingerprint: Fingerprint) -> Settings:
    values = {field.name: fingerprint["settings"][field.name] for field in fields(Settings)}
    return replace(
        Settings(**values),
        preset=Preset(values["preset"]),
        propagation=Propagation(values["propagation"]),
        interpolation=values["interpolation"] and Interpolation(values["interpolation"]),
        region=values["region"] and tuple(values["region"]),
    )


def _find_mode(values: list[Any]) -> Any:
    """Of equally frequent values, return the first."""
    if values.count(values[0]) * 2 > len(values):
        return values[0]
    [(text, _)] = Counter(map(repr, values)).most_common(1)
    return next(value for value in values if repr(value) == text)
