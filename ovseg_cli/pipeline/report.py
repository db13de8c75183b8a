"""What a run of `segment` did, and the state of its directory afterwards."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.pipeline.admission import Admission, Labelling
from ovseg_cli.pipeline.summary_file import Row
from ovseg_cli.store.clip_state import ClipState
from ovseg_cli.store.fingerprints import Fingerprint


@dataclass
class Report:
    rows: list[Row] = field(default_factory=list)  # every clip of the directory
    tracks_by_class: Counter[str] = field(default_factory=Counter)
    tally: RejectionStats = field(default_factory=RejectionStats)
    set_aside: list[Path] = field(default_factory=list)  # damaged stores that were displaced
    exports: dict[Path, list[str]] = field(default_factory=dict)  # with what each could not hold
    export_error: str = ""  # of the formats that failed
    store_errors: dict[str, str] = field(default_factory=dict)  # of unreadable stores, by clip
    other_model_count: int = 0  # of the clips that `--overwrite` would relabel
    changes: list[tuple[str, str]] = field(default_factory=list)  # clip, and its edit's message
    # Of the command's clips: the last one's settings, with the classes of all.
    settings: Fingerprint = field(default_factory=dict)
    new_clip_settings: Fingerprint | None = None  # with the keys of `reading_of`
    unsearched: Counter[str] = field(default_factory=Counter)  # clips without it, by class
    copies: dict[str, str] = field(default_factory=dict)  # a new clip, and one with its content

    def add_change(self, clip_name: str, message: str) -> None:
        if message:
            self.changes.append((clip_name, message))

    def add_totals(self, admission: Admission, states: Mapping[str, ClipState]) -> None:
        states = {name: state for name, state in states.items() if name not in self.store_errors}
        self.other_model_count = admission.other_model_count
        searched, classes = Counter[str](), dict[str, object]()
        first_with_digest: dict[tuple[str, int], str] = {}
        for name, state in states.items():
            self.tracks_by_class.update(state.labels)
            self.tally.add(state.stats)
            searched.update(state.classes)
            content = state.video_digest, admission.index.clips[name].source.stream
            original = first_with_digest.setdefault(content, name)
            if update := admission.clips.get(name):
                classes |= state.fingerprint["classes"]
                self.settings = state.fingerprint
                if update.labelling is Labelling.CREATE:
                    self.new_clip_settings = state.fingerprint
                    self.copies |= {name: original} if original != name else {}
        self.settings = self.settings and self.settings | {"classes": classes}
        self.unsearched = +Counter({name: len(states) - n for name, n in searched.items()})
