"""Drop each clip's tracks that score under half of its best, and export for CVAT.

python examples/prune_and_export.py ovseg-out
"""

import sys

from ovseg_cli.api import Run

run = Run(sys.argv[1])
for clip in run.clip_names:
    tracks = run.tracks(clip)
    best = max((track.score for track in tracks), default=0)
    if weak := [track.id for track in tracks if track.score < best / 2]:
        with run.editing(clip) as editor:
            print(clip, editor.drop(*weak))
print(*run.export(["cvat"]), sep="\n")
