"""Count the tracks that cross a line from X1,Y1 to X2,Y2, by class and direction.

python examples/count_line_crossings.py ovseg-out 320,0,320,360

It reads the stored labels, so it runs no model and includes every correction.
"""

import sys

import supervision

from ovseg_cli.api import Run

run = Run(sys.argv[1])
x1, y1, x2, y2 = map(int, sys.argv[2].split(","))
for clip in run.clip_names:
    line = supervision.LineZone(
        supervision.Point(x1, y1),
        supervision.Point(x2, y2),
        triggering_anchors=[supervision.Position.BOTTOM_CENTER],
        minimum_crossing_threshold=2,  # frames on the other side, so that jitter is not counted
    )
    for frame in run.frames(clip):
        line.trigger(frame.to_supervision())
    for class_id, label in enumerate(frame.classes):
        in_count = line.in_count_per_class.get(class_id, 0)
        out_count = line.out_count_per_class.get(class_id, 0)
        if in_count or out_count:
            print(f"{clip}: {label}: {in_count} in, {out_count} out")
