"""Print how many of each class are in view, once a second.

python examples/count_objects.py examples/cat-and-coffee.mp4 cat,cup
"""

import sys
from collections import Counter

from ovseg_cli.api import Segmenter

video, classes = sys.argv[1:]
due = 0
for frame in Segmenter(classes, preset="fast").segment(video):
    if frame.seconds >= due:
        print(f"{due} s:", dict(Counter(track.label for track in frame.tracks)))
        due = int(frame.seconds) + 1
