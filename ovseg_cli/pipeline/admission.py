"""Comparing a plan with what its output directory already contains."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from math import inf
from pathlib import Path
from typing import Any

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.pipeline.naming import match_sources_to_clips
from ovseg_cli.pipeline.plan import Plan
from ovseg_cli.pipeline.remembering import (
    Choices,
    find_usual_choices,
    make_fingerprint,
    merge_choices,
    respell_classes,
)
from ovseg_cli.store.assets import save_assets
from ovseg_cli.store.clip_state import ClipState, read_clip_states
from ovseg_cli.store.fingerprints import (
    RENDER_SETTINGS,
    Fingerprint,
    get_options,
    get_render_options,
    has_other_models,
    with_render_options,
)
from ovseg_cli.store.index import Entry, Index
from ovseg_cli.store.managed_output import ManagedOutput
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.store.registry import update_registry
from ovseg_cli.store.review_state import read_review_state
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.video.frames import Selection
from ovseg_cli.video.source import Source


class Labelling(Enum):
    """What is done with the tracks that the models find."""

    CREATE = auto()  # they make a new store
    ADD = auto()  # they are of new classes, and join the clip's tracks
    REPLACE = auto()  # they replace the clip's unchecked tracks


@dataclass(frozen=True)
class ClipUpdate:
    source: Source  # resolved
    selection: Selection
    settings: Fingerprint  # of the segmenter that labels it
    labelling: Labelling | None = None
    rendering: Fingerprint | None = None  # with new render options, which are applied first


@dataclass
class Admission:
    """It changes nothing until `apply`, so that a refusal loses nothing."""

    index: Index
    states: dict[str, ClipState]  # of the readable stores
    clips: dict[str, ClipUpdate] = field(default_factory=dict)  # the plan's, by name
    damaged: list[str] = field(default_factory=list)  # whose stores `--overwrite` displaces
    other_model_count: int = 0  # of the finished clips that `--overwrite` would relabel

    def apply(self, plan: Plan, out: OutputDirectory) -> list[Path]:
        """Save the index, and return the paths to which damaged stores were moved."""
        index = self.index
        for name, update in self.clips.items():
            if update.labelling and out.overlay(name).exists():
                ManagedOutput(out, out.overlay(name)).delete()  # it shows the old labels
        displaced = [out.retire(name) for name in self.damaged]
        for name in self.damaged:
            del index.store_errors[name]
        kept = {*self.clips, *index.finished(out)}
        index.clips = {name: entry for name, entry in index.clips.items() if name in kept}
        if plan.listings is not None:
            self._adopt_benchmark(plan, out)
        for name, update in self.clips.items():
            if name not in index.clips and name not in index.store_errors:
                index.add(name, update.source)
            if entry := index.clips.get(name):
                previous_path, entry.source = entry.source.path, update.source
                if entry.source.path != previous_path or not entry.relative_path:
                    entry.relative_path = out.make_relative(entry.source.path)
        save_assets(out, plan.assets)
        if displaced or any(update.labelling for update in self.clips.values()):
            index.save(out)
        return displaced

    def _adopt_benchmark(self, plan: Plan, out: OutputDirectory) -> None:
        index, listings = self.index, plan.listings or {}
        if not self.states:
            with update_registry(out.store_directory) as registry:
                index.classes = registry.classes = plan.classes
        index.split = plan.split
        index.clips = {
            name: replace(index.clips.get(name) or Entry(listing, update.source), listing=listing)
            for (name, listing), update in zip(listings.items(), self.clips.values(), strict=True)
        }


def admit(plan: Plan, settings: Fingerprint, out: OutputDirectory) -> Admission:
    """Unreadable stores are listed in the index's `store_errors`, and block no other clip."""
    index = Index.load(out)
    finished = index.finished(out)
    states = read_clip_states(out, finished, index.store_errors)
    for name, state in states.items():
        finished[name].digest = state.video_digest
    resolved_sources = [source.resolved() for source in plan.sources]
    if plan.listings is not None:
        _check_benchmark(plan, index, finished, out)
        sources = dict(zip(plan.listings, resolved_sources, strict=True))
    elif plan.sources:
        names = match_sources_to_clips(plan.sources, resolved_sources, index.clips, finished)
        sources = dict(zip(names, resolved_sources, strict=True))
    elif not (sources := {name: entry.source for name, entry in finished.items()}):
        raise OvsegError(f"{out.path} has no labelled clips: give the videos to label")
    admission = Admission(index, states)
    if out.overwrite:  # otherwise a store is checked before it is changed or exported
        read_clip_states(out, states.keys() & sources, index.store_errors, check=True)
        admission.damaged = [name for name in index.store_errors if name in sources]
        for name in admission.damaged:
            states.pop(name, None)
    usual, options = find_usual_choices(states.values()), get_options(settings)
    classes = respell_classes(settings["classes"], index.classes.including(usual.classes))
    for name, source in sources.items():
        reading = {"frame_rate": source.frame_rate, "decoder": source.decoder}
        requested = Choices(classes, options | vars(plan.selection) | reading)
        known = Choices.from_state(states[name]) if name in states else usual
        choices = merge_choices(requested, plan.given_options, known, usual)
        update = _make_update(source, choices, settings)
        if name in states:
            admission.clips[name] = _compare_with_store(admission, name, update, choices, out)
        elif name in index.store_errors and name not in admission.damaged:
            admission.clips[name] = _keep_reader_version(update, index.clips.get(name))
        else:
            admission.clips[name] = replace(update, labelling=Labelling.CREATE)
    return admission


def _make_update(source: Source, choices: Choices, job: Fingerprint) -> ClipUpdate:
    options = choices.options
    reading = {key: options[key] for key in ("frame_rate", "decoder")}
    if any(getattr(source, key) != value for key, value in reading.items()):
        source = replace(source, **reading)
    selection = Selection(options["start"], options["end"], options["every"])
    return ClipUpdate(source, selection, make_fingerprint(choices, job))


def _keep_reader_version(update: ClipUpdate, entry: Entry | None) -> ClipUpdate:
    """A stored clip's masks fit only the frames of the reader that it was labelled with."""
    if not entry or (version := entry.source.reader_version) == update.source.reader_version:
        return update
    return replace(update, source=replace(update.source, reader_version=version))


def _compare_with_store(
    admission: Admission, name: str, update: ClipUpdate, choices: Choices, out: OutputDirectory
) -> ClipUpdate:
    state, settings = admission.states[name], update.settings
    stored = Choices.from_state(state)
    if not _has_same_content(update.source, admission.index.clips[name]):
        _refuse_if_checked(out, name, f"{update.source.path} has changed since it was labelled")
        out.require_overwrite(f"{out.store(name)} holds earlier results (changed: video)")
        return replace(update, labelling=Labelling.CREATE)
    update = _keep_reader_version(update, admission.index.clips[name])
    changes = _list_changes(stored, choices)
    rendering = with_render_options(state.fingerprint, settings)
    options = get_render_options(rendering)
    needs_rendering = options != get_render_options(state.fingerprint)
    if needs_rendering and not all(
        each.can_render(options, state.classes) for each in state.layers
    ):
        changes.append("--threshold, --min-area or --region, to show more than its store contains")
    is_outdated = has_other_models(state.fingerprint, settings)
    # With --overwrite, the unchecked tracks become those that a first run would give.
    is_unlike_first_run = choices.classes.keys() != stored.classes.keys() or len(state.layers) > 1
    if changes or (out.overwrite and (is_outdated or is_unlike_first_run)):
        if not _includes_frames(update.selection, stored.options):
            _refuse_if_checked(out, name, f"--start, --end and --every change the frames of {name}")
        if not out.overwrite:
            raise OvsegError(
                f"{name} is already labelled (changed: {'; '.join(changes)}): add --overwrite to "
                "replace its unchecked tracks, or leave out what changed"
            )
        return replace(update, labelling=Labelling.REPLACE)
    admission.other_model_count += is_outdated
    update = replace(update, rendering=rendering if needs_rendering else None)
    if new := {k: entry for k, entry in choices.classes.items() if k not in stored.classes}:
        settings = make_fingerprint(Choices(new, choices.options), settings)
        return replace(update, settings=settings, labelling=Labelling.ADD)
    return update


def _list_changes(stored: Choices, requested: Choices) -> list[str]:
    """Describe the differences that only labelling again can apply."""
    changes = [
        _describe_change(key, stored.options[key], value)
        for key, value in requested.options.items()
        if key not in RENDER_SETTINGS and stored.options.get(key, value) != value
    ]
    return changes + [
        f"the prompts or examples of {label}"
        for label, entry in requested.classes.items()
        if stored.classes.get(label, entry)[:2] != entry[:2]
    ]


def _describe_change(key: str, old: Any, new: Any) -> str:
    option = f"--{key.replace('_', '-')}"
    is_printable = key not in ("aggregator", "exclude", "causal") and None not in (old, new)
    return f"{option} from {old} to {new}" if is_printable else option


def _includes_frames(selection: Selection, stored: dict[str, Any]) -> bool:
    return (
        selection.every == stored["every"]
        and selection.start <= stored["start"]
        and (selection.end or inf) >= (stored["end"] or inf)
    )


def _refuse_if_checked(out: OutputDirectory, name: str, problem: str) -> None:
    with TrackStore(out.store(name)) as store:
        if read_review_state(store).locked:
            raise OvsegError(
                f"{problem}, and the clip {name} has corrected or accepted tracks: to start it "
                "again, first remove it with `ovseg clips remove`"
            )


def _check_benchmark(
    plan: Plan, index: Index, finished: dict[str, Entry], out: OutputDirectory
) -> None:
    listings, class_ids = plan.listings or {}, plan.classes.ids.items()
    if finished and not (
        all(listings.get(name) == entry.listing for name, entry in finished.items())
        and class_ids <= index.classes.ids.items()
        and plan.split == index.split
    ):
        raise OvsegError(
            f"{out.path} has other clips or class ids than the --match file: choose another --out"
        )


def _has_same_content(source: Source, entry: Entry) -> bool:
    try:
        if (stamp := source.stamp()) != entry.stamp and source.digest() != entry.digest:
            return False
    except OSError:
        return True  # an inaccessible file has not thereby changed
    entry.stamp = stamp
    return True
