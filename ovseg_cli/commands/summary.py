"""What a run found, and what it left out."""

import math
import shlex
from collections import Counter
from collections.abc import Sequence

from ovseg_cli.commands import terminal
from ovseg_cli.core.rejections import BestClassMatch, RejectionStats
from ovseg_cli.core.settings import MIN_PROBABILITY, Settings
from ovseg_cli.detection.queries import WantedClass
from ovseg_cli.detection.taxonomy import NounTaxonomy
from ovseg_cli.pipeline.remembering import decode_settings
from ovseg_cli.pipeline.report import Report
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.pipeline.summary_file import FAILED
from ovseg_cli.store.fingerprints import Fingerprint, get_options, upgrade_fingerprint
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.video.source import IMAGE_RATE

MAX_ROWS, MAX_ABSENT_ROWS = 30, 12


def print_report(report: Report, out: OutputDirectory, device: str, seconds: float) -> None:
    states = Counter(row.state for row in report.rows)
    for row in [row for row in report.rows if row.warnings][:MAX_ROWS]:
        terminal.warn(f"{row.source}: {row.warnings}")
    if report.set_aside:
        count, folder = len(report.set_aside), report.set_aside[0].parent
        terminal.warn(f"{count} earlier track store{'s' * (count > 1)} moved to {folder}")
    if len(report.rows) > 1:  # failures first, since a long list is cut short
        for error in report.store_errors.values():
            terminal.warn(error)
        rows = sorted(report.rows, key=lambda row: row.state != FAILED)[:MAX_ROWS]
        headings = ["Clip", "State", "Frames", "Tracks", "Error"][: 4 + bool(states[FAILED])]
        cells = ((r.clip, r.state, r.frames, r.tracks, r.error)[: len(headings)] for r in rows)
        terminal.print_table(headings, cells)
        terminal.results.print()
    for name, message in report.changes[:MAX_ROWS]:
        _print_line(f"{name}: {message}")
    if report.changes:
        if omitted_count := len(report.changes[MAX_ROWS:]):
            _print_line(f"And {omitted_count} more changes.")
        _print_line("`ovseg tracks undo` takes a clip's latest change back.\n")
    if report.settings:
        if not report.tracks_by_class:
            terminal.results.print("Found nothing of these classes; the results hold no tracks.")
        classes = [
            WantedClass(k, tuple(entry[0])) for k, entry in report.settings["classes"].items()
        ]
        settings = decode_settings(report.settings)
        _print_class_table("Tracks", report.tracks_by_class, report.tally, classes, settings)
        terminal.results.print()
    frames, keyframes = (
        sum(getattr(r, key) for r in report.rows) for key in ("frames", "keyframes")
    )
    facts = [
        ("Clips", ", ".join(f"{count} {state}" for state, count in states.items())),
        ("Frames", f"{frames}, of which {keyframes} keyframes"),
        *(("Settings", text) for text in _describe_settings(report.new_clip_settings)),
        ("Time", f"{seconds:.1f} s"),
        ("Device", device),
        *(("Labels", path) for path in report.exports),
        ("Summary", out.summary),
    ]
    for kind, get_path, stems in (
        ("Overlay", out.overlay, out.list_overlay_names()),
        ("Track store", out.store, out.stored_names()),
    ):
        if names := {row.clip for row in report.rows}.intersection(stems):
            path = get_path(min(names))
            facts.append((kind, f"{len(names)} files in {path.parent}" if len(names) > 1 else path))
    terminal.print_table(["", ""], facts)
    terminal.print_notes(report.exports)
    _print_advice(report, out)


def _print_advice(report: Report, out: OutputDirectory) -> None:
    for name, original in list(report.copies.items())[:MAX_ROWS]:
        terminal.warn(
            f"{name} has the same content as {original}: `ovseg clips remove` removes one"
        )
    if names := list(report.unsearched):
        count, has_many = max(report.unsearched.values()), len(names) > MAX_ABSENT_ROWS
        clips = f"{count} clips were" if count > 1 else "1 clip was"
        listed = ",".join(names[:MAX_ABSENT_ROWS]) + ",..." * has_many
        command = shlex.join(["ovseg", "segment", "--out", str(out.path), "--classes", listed])
        terminal.warn(
            f"{'up to ' * (len(names) > 1)}{clips} not searched for {listed}, so the exports have "
            f"no such labels there: `{command}` adds them"
        )
    if count := report.other_model_count:
        _print_line(
            f"Other models labelled {count} clip{'s' * (count > 1)}: "
            "--overwrite replaces the unchecked tracks with those of the current ones."
        )


def _describe_settings(fingerprint: Fingerprint | None) -> list[str]:
    """Return the options that differ from the defaults, as one line or none."""
    if not fingerprint:
        return []
    defaults, words = get_options(upgrade_fingerprint({})) | {"frame_rate": IMAGE_RATE}, []
    for key, value in get_options(fingerprint).items():
        if value != defaults.get(key):
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            words += [f"--{key.replace('_', '-')}", *[text] * (key not in ("causal", "aggregator"))]
    return [" ".join(words)] if words else []


def _print_line(text: str) -> None:
    terminal.results.print(terminal.printable(text), soft_wrap=True)


def print_classes(
    unit: str, counts: Counter[str], tally: RejectionStats, segmenter: Segmenter
) -> None:
    _print_class_table(unit, counts, tally, segmenter.wanted.classes, segmenter.settings)


def _print_class_table(
    unit: str,
    counts: Counter[str],
    tally: RejectionStats,
    classes: Sequence[WantedClass],
    settings: Settings,
) -> None:
    rows = [(name, count, "", "") for name, count in counts.most_common()]
    absent = [entry for entry in classes if entry.label not in counts]
    absent.sort(key=lambda entry: -tally.closest.get(entry.label, BestClassMatch(0)).score)
    if absent:
        taxonomy = NounTaxonomy()
        rows += [
            (
                e.label,
                0,
                _describe_best_candidate(e.label, tally),
                _suggest_next_step(e, tally, taxonomy),
            )
            for e in absent[:MAX_ABSENT_ROWS]
        ]
    if rest := absent[MAX_ABSENT_ROWS:]:
        rows.append((f"{len(rest)} others", 0, "no closer", ""))
    headings = ["Class", unit, "How close it came", "What to try"][: 4 if absent else 2]
    terminal.print_table(headings, (row[: len(headings)] for row in rows))
    for count, cap, dropped in (
        (tally.crowded_frames, f"--max-objects {settings.max_objects}", "objects on {} frame"),
        (tally.small_masks, f"--min-area {settings.min_area}", "{} mask"),
    ):
        if count:
            terminal.results.print(f"{cap} dropped {dropped.format(count)}{'s' * (count > 1)}.")


def _describe_best_candidate(name: str, stats: RejectionStats) -> str:
    if name in stats.refused:
        return f"a track of probability {stats.refused[name]:.2f}, under the threshold"
    if not (match := stats.closest.get(name)) or match.score < 0.005:
        return "nothing like it"
    return f"a box of probability {match.score:.2f}" + f", more like {match.rival}" * bool(
        match.rival
    )


def _suggest_next_step(entry: WantedClass, stats: RejectionStats, taxonomy: NounTaxonomy) -> str:
    if entry.prompts and not any(map(taxonomy.has_noun, entry.prompts)):
        return "it has no English noun, and the text encoder reads only English: translate it"
    if (probability := stats.refused.get(entry.label, 0)) >= 0.01:
        return f"--threshold {math.floor(100 * probability) / 100}"
    if (match := stats.closest.get(entry.label)) and match.rival and match.score >= MIN_PROBABILITY:
        return f"the name {match.rival!r}, or --example"
    return "a more common name, --preset best, or --example"
