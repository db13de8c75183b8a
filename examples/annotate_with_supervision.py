"""Feed frames one by one, and let supervision draw on the last.

python examples/annotate_with_supervision.py examples/cat-and-coffee.mp4 cup last.png
"""

import sys

import av
import supervision
from PIL import Image

from ovseg_cli.api import Segmenter

video, classes, target = sys.argv[1:]
stream = Segmenter(classes).stream()
with av.open(video) as container:
    for picture in container.decode(video=0):
        image = picture.to_ndarray(format="rgb24")
        detections = stream.feed(image).to_supervision()
scene = supervision.MaskAnnotator().annotate(Image.fromarray(image), detections)
supervision.LabelAnnotator().annotate(scene, detections).save(target)
print(detections["class_name"].tolist())
