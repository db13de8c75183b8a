"""Seeded random sequences of commands. None changes a checked track that it does not name."""

import csv
import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from scripted import (
    install_scripted_models,
    make_box_mask,
    read_exported_ids,
    read_tracks,
    run_command,
    run_segment,
    save_clips,
)

from ovseg_cli.api import OvsegError, Run

pytestmark = pytest.mark.slow

SEED_COUNT, COMMAND_COUNT = int(os.environ.get("OVSEG_TEST_SEEDS", "5")), 24
SEGMENT_OPTIONS = {
    "--classes": ["cat", "Dog", "dog,bird", "collar,cat"],
    "--preset": ["fast", "best"],
    "--threshold": [0.01, 0.3, 0.8, 1],
    "--min-area": [0, 2000],
    "--region": ["none", "0,0,75,180", "0,0,319,0,0,179"],
    "--end": [0.1, 9],
}


class Project:
    """Runs commands, and keeps its own record of which tracks the user has checked."""

    def __init__(self, seed):
        self.rng, self.comparison_count = random.Random(seed), 0
        self.class_ids, self.digests = {}, {}  # by class name, and by clip id
        self.named = {}  # by clip id: the tracks that the latest command named or created
        # By clip id: after each edit in force, the tracks and the ids of the checked ones.
        self.histories = {}

    def run_random_command(self, *, corrections_only):
        kinds = [self.correct] * 4
        if not corrections_only:
            kinds += [self.segment] * 6 + [self.undo, self.change_clips, self.change_clips]
        clip = self.rng.choice(Run("out").clip_names)
        with suppress(OvsegError):  # a refusal is checked like any other command
            self.rng.choice(kinds)(clip)

    def segment(self, clip):
        rng = self.rng
        inputs = rng.choice([[], ["clips"], [Run("out").index.clips[clip].source.path]])
        names = rng.sample(sorted(SEGMENT_OPTIONS), rng.randint(0, 2))
        options = [word for name in names for word in (name, rng.choice(SEGMENT_OPTIONS[name]))]
        flags = [("--overwrite", 0.6), ("--reset", 0.1), ("--causal", 0.1)]
        run_segment(*inputs, *options, *(flag for flag, chance in flags if rng.random() < chance))

    def correct(self, clip):
        rng, tracks = self.rng, list(read_tracks(clip))
        first, second = rng.choices(tracks or [1], k=2)
        mask = {1: make_box_mask(0, rng.randint(0, 220), rng.randint(0, 80), 50, 50)}
        method, arguments, named = rng.choice(
            [
                ("accept", [first], [first]),
                ("accept", [first], [first]),
                ("drop", [first], [first]),
                ("relabel", [first, rng.choice(["Van", "van", "bus"])], [first]),
                ("merge", [first, second], [first, second]),
                ("split", [first, 2], [first]),
                ("redraw", [first, 1, mask], [first]),
                ("redraw", ["apple", 1, mask], []),
            ]
        )
        with Run("out").editing(clip) as editor:
            named += getattr(editor, method)(*arguments).new_tracks
        self.named[get_clip_id(clip)] = set(named)

    def undo(self, clip):
        run_command("tracks", "undo", "out", "--clip", clip)

    def change_clips(self, clip):
        rng, new_name = self.rng, f"n{self.rng.randrange(10**6)}"
        match rng.randrange(6):
            case 0:
                run_command("clips", "rename", "out", clip, new_name)
            case 1 if len(Run("out").clip_names) > 1:
                del self.histories[get_clip_id(clip)]
                run_command("clips", "remove", "out", clip)
            case 2:
                rng.choice(sorted(Path("clips").iterdir())).rename(f"clips/{new_name}.mp4")
            case 3:
                Path("out/tracks/index.json").unlink(missing_ok=True)
            case 4:
                os.chdir(Path.cwd().rename(Path.cwd().with_name(new_name)))
            case _:
                run_command("export", "out", "--format", "csv", "--frames", "--every", 9)

    def check_tracks(self):
        clips = {clip.id: clip.name for clip in Run("out").list_clips()}
        assert self.histories.keys() <= clips.keys()
        for clip_id, name in clips.items():
            with Run("out").editing(name) as editor:
                edit_count = sum(not edit.is_undone for edit in editor.get_history())
            tracks = read_tracks(name)
            history = self.histories.setdefault(clip_id, {0: (tracks, set())})
            before, checked = history[last_count := max(history)]
            if edit_count < last_count:
                del history[last_count]
                if edit_count in history:
                    assert tracks == history[edit_count][0]
                    continue
            named = self.named.pop(clip_id, set())
            for track in checked - named:
                assert tracks.get(track) == before.get(track)
                self.comparison_count += 1
            assert edit_count != last_count or tracks == before
            history[edit_count] = tracks, checked | named
            if tracks != before:
                assert all(f.to_arrays().sum(0).max() <= 1 for f in Run("out").frames(name))
        with Path("out/summary.csv").open(encoding="utf-8-sig", newline="") as file:
            counts = {row["clip"]: int(row["tracks"]) for row in csv.DictReader(file)}
        assert counts == {name: len(Run("out").tracks(name)) for name in clips.values()}

    def check_ids(self):
        class_ids, _ = read_exported_ids()
        assert self.class_ids.items() <= class_ids.items()
        assert len({name.lower() for name in class_ids}) == len(class_ids)
        self.class_ids = class_ids
        entries = Run("out").index.finished(Run("out").out).values()
        assert len({entry.digest for entry in entries}) == len(entries)
        for entry in entries:
            assert self.digests.setdefault(entry.listing.id, entry.digest) == entry.digest
            assert entry.source.digest() == entry.digest


def get_clip_id(name):
    return Run("out").index.clips[name].listing.id


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return save_clips(tmp_path_factory.mktemp("clips"))[0].parent


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_no_command_changes_a_checked_track_that_it_does_not_name(
    seed, clips, tmp_path, monkeypatch
):
    install_scripted_models(monkeypatch)
    monkeypatch.chdir(shutil.copytree(clips, tmp_path / "project/clips").parent)
    run_segment("clips", "--classes", "cat,dog", *["--causal"] * (seed % 4 == 3))
    project = Project(seed)
    project.check_tracks()
    for index in range(COMMAND_COUNT):
        project.run_random_command(corrections_only=index < 4)
        project.check_tracks()
        project.check_ids()
    assert project.comparison_count
