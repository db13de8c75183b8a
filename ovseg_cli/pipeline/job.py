"""Labelling clips into an output directory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from ovseg_cli.core.errors import EXPECTED, OvsegError, describe
from ovseg_cli.core.region import rasterize_region
from ovseg_cli.formats.options import ExportOptions
from ovseg_cli.pipeline.admission import Admission, Labelling, admit
from ovseg_cli.pipeline.exporting import Exporter, ExportError
from ovseg_cli.pipeline.labelling import Advance, Outcome, Task
from ovseg_cli.pipeline.plan import Plan
from ovseg_cli.pipeline.pools import Pool
from ovseg_cli.pipeline.report import Report
from ovseg_cli.pipeline.summary_file import LABELLED, UNCHANGED, check_summary_target, write_summary
from ovseg_cli.store.clip_state import refresh_clip_states
from ovseg_cli.store.fingerprints import get_render_options
from ovseg_cli.store.managed_output import ManagedOutput
from ovseg_cli.store.output_directory import OutputDirectory, refuse_overwriting
from ovseg_cli.store.recovery import recover_recordings
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.store.updates import rerender_tracks

# Given a task's name and its number of frames, a meter yields the function that counts them.
Meter = Callable[[str, int], AbstractContextManager[Advance]]


@dataclass(frozen=True)
class Job:
    plan: Plan
    out: OutputDirectory
    formats: Sequence[str]
    with_frames: bool = False
    overlays: bool = True
    checkpoint_seconds: float = 30

    def run(self, pool: Pool, meter: Meter) -> Report:
        """Whatever would stop every clip is refused before anything in the directory changes."""
        out = self.out
        with out.claimed():
            recover_recordings(out)
            admission = admit(self.plan, pool.settings, out)
            with Exporter(out, admission.index) as exporter:
                return self._run_admitted(admission, exporter, pool, meter)

    def _run_admitted(
        self, admission: Admission, exporter: Exporter, pool: Pool, meter: Meter
    ) -> Report:
        out, index, report = self.out, admission.index, Report()
        formats = [*self.formats, *self.plan.formats]
        self._check_targets(admission, exporter.targets(formats, self.with_frames))
        errors: dict[str, str] = {}
        tasks, frames = self._make_tasks(admission, errors)
        if len(errors) == len(admission.clips) == 1:
            raise OvsegError(*errors.values())
        if any(task.labelling for task in tasks):
            pool.check()
        report.set_aside = admission.apply(self.plan, out)
        for name in admission.damaged:
            exporter.store_errors.pop(name, None)
        for name, entry in index.clips.items():
            entry.state, entry.error = UNCHANGED, errors.get(name, "")
        drawn = self._rerender_clips(admission, report)
        pending = [n for n, task in enumerate(tasks) if task.labelling or task.name not in drawn]
        tasks, frames = [tasks[n] for n in pending], [frames[n] for n in pending]
        if tasks:
            self._clear_overlays(tasks)
            with meter("Labelling" if any(frames) else "Drawing overlays", sum(frames)) as advance:
                self._record_outcomes(admission, pool.run(tasks, frames, advance), report)
        changed = {
            name for name, each in admission.clips.items() if each.labelling or each.rendering
        }
        states = {name: state for name, state in admission.states.items() if name not in changed}
        states = refresh_clip_states(out, index.finished(out), states, exporter.store_errors)
        index.synchronize(out, states)
        try:
            if index.finished(out):
                options = ExportOptions(frames=self.with_frames)
                report.exports = exporter.bring_up_to_date(dict.fromkeys(formats, options))
        except ExportError as error:
            report.exports, report.export_error = error.notes, str(error)
        finally:  # after the export, which finds damaged stores, and even if that fails
            # The user may have corrected any clip meanwhile.
            states = refresh_clip_states(out, states, states, exporter.store_errors)
            report.store_errors = index.store_errors | exporter.store_errors
            report.rows = write_summary(out, index, states, report.store_errors)
        report.add_totals(admission, states)
        return report

    def _check_targets(self, admission: Admission, export_paths: list[Path]) -> None:
        out = self.out
        # Any clip's overlay may be drawn later.
        names = {name.casefold() for name in (*admission.index.clips, *admission.clips)}
        clip_paths = [
            out.overlay(name) for name in out.list_overlay_names() if name.casefold() in names
        ]
        clip_paths += [out.store(name) for name, each in admission.clips.items() if each.labelling]
        inputs = [path for update in admission.clips.values() for path in update.source.files]
        targets = [*export_paths, out.summary, *clip_paths]
        refuse_overwriting([*inputs, *self.plan.other_inputs], targets)
        check_summary_target(out)
        for name, update in admission.clips.items():
            if update.rendering and (region := get_render_options(update.rendering).region):
                with TrackStore(out.store(name)) as store:
                    rasterize_region(region, store.size_wh)  # raises if it is outside the frame

    def _rerender_clips(self, admission: Admission, report: Report) -> set[str]:
        """Delete the overlays that this outdates. Return the clips whose overlays are current."""
        drawn = set()
        for name, update in admission.clips.items():
            if not update.rendering:
                continue
            entry, overlay_path = admission.index.clips[name], self.out.overlay(name)
            try:
                with TrackStore(self.out.store(name)) as store:
                    was_drawn = overlay_path.exists() and entry.overlay == store.revision
                    edit = rerender_tracks(store, update.rendering)
                    if was_drawn and not edit.spans:
                        entry.overlay = store.revision
                        drawn.add(name)
                    elif edit.spans:
                        ManagedOutput(self.out, overlay_path).delete()
                report.add_change(name, edit.message)
            except EXPECTED as error:
                entry.error = describe(error)
        return drawn

    def _clear_overlays(self, tasks: list[Task]) -> None:
        """Move modified overlays aside in this process: a cluster's user sees no worker's log."""
        for task in tasks:
            output = ManagedOutput(self.out, self.out.overlay(task.name))
            if not output.is_unmodified():
                output.delete()

    def _make_tasks(
        self, admission: Admission, errors: dict[str, str]
    ) -> tuple[list[Task], list[int]]:
        """Return the tasks that are left to do, and about how many frames each one labels."""
        out, tasks, frames = self.out, [], []
        for name, update in admission.clips.items():
            if name in admission.index.store_errors and name not in admission.damaged:
                continue
            if update.labelling and out.overlay(name).exists() and not out.store(name).exists():
                out.require_overwrite(f"{out.overlay(name)} is not from this clip's labels")
            needs_overlay = self.overlays and (
                bool(update.labelling or update.rendering)
                or not out.overlay(name).exists()
                or admission.states[name].revision != admission.index.clips[name].overlay
            )
            if not update.labelling and not needs_overlay:
                continue
            try:
                reader = update.source.open()
                length = reader.estimate_length()
            except EXPECTED as error:
                errors[name] = describe(error)
                continue
            listed = self.plan.listings and self.plan.listings[name].frames
            work = update.labelling, needs_overlay, self.checkpoint_seconds
            shared = update.selection, out, update.settings, len(listed) if listed else None
            tasks.append(Task(name, update.source, *shared, *work))
            length = update.selection.estimate_length(length, reader.frame_rate)
            frames.append(length if update.labelling else 0)
        return tasks, frames

    def _record_outcomes(
        self, admission: Admission, outcomes: Iterator[Outcome], report: Report
    ) -> None:
        for outcome in outcomes:
            entry, update = admission.index.clips[outcome.name], admission.clips[outcome.name]
            if outcome.is_fatal:
                raise OvsegError(f"{outcome.error}; the same command carries on from here")
            entry.error, entry.overlay = entry.error or outcome.error, outcome.overlay_revision
            if outcome.stamp:
                entry.state, entry.stamp = LABELLED, outcome.stamp
                entry.size = None if update.labelling is Labelling.CREATE else entry.size
            report.add_change(outcome.name, outcome.message)
