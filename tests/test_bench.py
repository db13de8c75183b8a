import json

import pytest


def test_the_stages_account_for_the_time_of_each_trial(ovseg, cat_clip):
    printed = ovseg(
        "bench",
        cat_clip,
        "--classes",
        "cat",
        "--keyframe-interval",
        "2,10",
        "--vocabulary",
        5,
        "--json",
    )
    trials = json.loads(printed)["trials"]
    assert [trial["keyframe_share"] for trial in trials] == [0.5, 0.1]
    for trial in trials:
        assert (trial["frames"], trial["classes"], trial["objects_a_frame"]) == (10, 5, 1)
        assert min(trial["ms_a_frame"].values()) > 0
        assert sum(trial["ms_a_frame"].values()) == pytest.approx(
            1000 / trial["frames_a_second"], rel=0.5
        )
        assert trial["machine"]["provider"].endswith("ExecutionProvider")


def test_with_no_file_it_takes_the_example(ovseg):
    rows = [line.split() for line in ovseg("bench", "--preset", "fast").splitlines()]
    assert ["Frames", "72"] in rows
    ovseg("bench", "--preset", "quick", fails="no preset 'quick'")
