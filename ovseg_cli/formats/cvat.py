"""CVAT 1.1: a file of polygons for each clip, for a task made from the clip's source."""

import json
import statistics
from collections.abc import Callable, Iterator
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import IO
from xml.sax.saxutils import escape, quoteattr
from zipfile import ZipFile, ZipInfo

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.results import FrameMask
from ovseg_cli.formats.cvat_geometry import CvatGeometry, probe_geometry
from ovseg_cli.formats.dataset import ClipView, Dataset
from ovseg_cli.formats.polygons import compute_polygon_iou, trace_edge_polygon

_ACCEPTED_ATTRIBUTE = {
    "name": "accepted",
    "mutable": False,
    "input_type": "checkbox",
    "default_value": "false",
    "values": ["false"],
}
_ACCEPTED_ATTRIBUTE_XML = (
    "<attribute><name>accepted</name><mutable>False</mutable><input_type>checkbox</input_type>"
    "<default_value>false</default_value><values>false</values></attribute>"
)
_SHAPE_FLAGS = 'occluded="0" z_order="0"'


def write(dataset: Dataset, directory: Path) -> None:
    directory.mkdir()
    labels = [{"name": name, "attributes": [_ACCEPTED_ATTRIBUTE]} for name in dataset.classes.ids]
    (directory / "labels.json").write_text(json.dumps(labels, indent=1), encoding="ascii")
    measurements: list[tuple[int, float]] = []
    for clip in dataset.iter_clips():
        try:
            geometry = probe_geometry(clip)
        except OvsegError as error:
            geometry = CvatGeometry(clip.size_wh, clip.size_wh)
            dataset.notes.append(f"{clip.name}: {error}; a task made from --frames is exact")
        writer = _ClipWriter(dataset, clip, geometry)
        is_name_order = list(clip.source.images) == sorted(clip.source.images)
        with (directory / f"{clip.name}.xml").open("w", encoding="utf-8") as file:
            if is_name_order:
                writer.write_tracks(file, _count_source_frames(clip), clip.indices.step, int)
            else:
                writer.write_images(file)
                dataset.notes.append(
                    f"{clip.name}: CVAT may sort these file names in another order, so its "
                    "polygons are matched by name and form no tracks; --frames gives tracks"
                )
        measurements += writer.measurements
        if dataset.options.frames:
            image_directory, get_name = directory / "images" / clip.name, "frame_{:06d}.png".format
            clip.write_images(image_directory, get_name, transform=geometry.transform_image)
            if not is_name_order or clip.indices != range(_count_source_frames(clip)):
                _write_tracks_for_images(dataset, clip, writer, directory)
    if measurements:
        vertex_counts, ious = zip(*measurements, strict=True)
        dataset.notes.append(
            f"the median polygon has {statistics.median_low(vertex_counts)} vertices; the IoU with "
            f"the masks is {statistics.fmean(ious):.3f} on average and {min(ious):.3f} at worst"
        )
    dataset.notes.append("the format holds no scores")


def _write_tracks_for_images(
    dataset: Dataset, clip: ClipView, writer: _ClipWriter, directory: Path
) -> None:
    """A task made from the exported images numbers them by position.

    The file is zipped, which CVAT accepts, so that Datumaro does not load the clip twice.
    """
    name = f"{clip.name}.images.zip"
    with (
        ZipFile(directory / name, "w") as archive,
        archive.open(ZipInfo("annotations.xml"), "w", force_zip64=True) as member,
        TextIOWrapper(member, encoding="utf-8") as file,
    ):
        writer.write_tracks(file, len(clip.indices), 1, clip.indices.index)
    dataset.notes.append(f"{clip.name}: for a task made from images/{clip.name}/, upload {name}")


def _count_source_frames(clip: ClipView) -> int:
    """Return a count that is exact, or else includes the frame one step after the last exported."""
    if clip.source.images:
        return len(clip.source.images)
    count, last_index, step = clip.store.source_frames, clip.indices[-1], clip.indices.step
    has_end = clip.store.facts.fingerprint.get("frames", {}).get("end") is not None
    if has_end and count <= last_index + step and clip.source.path.exists():
        frames = clip.source.open().read_lazily_from(last_index, clip.store.seconds_at(last_index))
        count = last_index + sum(1 for _ in islice(frames, step + 1))
    return count


class _ClipWriter:
    def __init__(self, dataset: Dataset, clip: ClipView, geometry: CvatGeometry) -> None:
        self._labels, self._clip, self._geometry = dataset.classes.ids, clip, geometry
        self.measurements: list[tuple[int, float]] = []  # each polygon's vertex count and IoU

    def write_tracks(
        self, file: IO[str], frame_count: int, step: int, get_frame: Callable[[int], int]
    ) -> None:
        """`get_frame` maps a frame's index to CVAT's, and `step` separates consecutive ones."""
        file.write(self._format_header("interpolation", frame_count))
        for track in self._clip.tracks.values():
            file.write(f'<track id="{track.id}" label={quoteattr(track.label)} source="auto">\n')
            attribute = _format_attribute(track.accepted)
            for frame, points, is_outside in self._iter_shapes(track.id, step, get_frame):
                if frame < frame_count:
                    flags = f'keyframe="1" outside="{is_outside:d}" {_SHAPE_FLAGS}'
                    file.write(f'<polygon frame="{frame}" {flags} points="{points}">')
                    file.write(f"{attribute}</polygon>\n")
            file.write("</track>\n")
        file.write("</annotations>\n")

    def write_images(self, file: IO[str]) -> None:
        """CVAT matches an image by `name`, and failing that by `id`, in its default order."""
        names, (width, height) = self._clip.source.images, self._geometry.size_wh
        positions = {name: position for position, name in enumerate(sorted(names))}
        file.write(self._format_header("annotation", len(names)))
        for index, _, masks in self._clip.iter_frames():
            name, size = names[index], f'width="{width}" height="{height}"'
            file.write(f'<image id="{positions[name]}" name={quoteattr(name)} {size}>\n')
            for mask in masks:
                track = self._clip.tracks[mask.track_id]
                file.write(
                    f'<polygon label={quoteattr(track.label)} group_id="{track.id}" source="auto" '
                    f'{_SHAPE_FLAGS} points="{self._format_points(mask)}">'
                    f"{_format_attribute(track.accepted)}</polygon>\n"
                )
            file.write("</image>\n")
        file.write("</annotations>\n")

    def _iter_shapes(
        self, track_id: int, step: int, get_frame: Callable[[int], int]
    ) -> Iterator[tuple[int, str, bool]]:
        """Yield each shape's frame, points, and whether it is `outside`, which ends the last.

        An end is a whole `step` later, since a task with a frame step rejects any other frame.
        """
        next_frame, points = 0, ""
        for index, mask in self._clip.iter_masks(track_id):
            if (frame := get_frame(index)) > next_frame and points:
                yield next_frame, points, True
            next_frame, points = frame + step, self._format_points(mask)
            yield frame, points, False
        yield next_frame, points, True

    def _format_points(self, mask: FrameMask) -> str:
        size_wh = self._clip.size_wh
        polygon = trace_edge_polygon(mask, size_wh[1], self._clip.options.tolerance)
        self.measurements.append((len(polygon), compute_polygon_iou(polygon, mask, size_wh)))
        coordinates = self._geometry.transform_points(polygon).round(1).ravel().tolist()
        return ("%g,%g;" * len(polygon) % tuple(coordinates))[:-1]

    def _format_header(self, mode: str, frame_count: int) -> str:
        width, height = self._geometry.size_wh
        labels = "".join(
            f"<label><name>{escape(name)}</name>"
            f"<attributes>{_ACCEPTED_ATTRIBUTE_XML}</attributes></label>"
            for name in self._labels
        )
        return (
            '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n'
            f"<meta><task><name>{escape(self._clip.name)}</name><size>{frame_count}</size>"
            f"<mode>{mode}</mode>"
            f"<start_frame>0</start_frame><stop_frame>{frame_count - 1}</stop_frame>"
            f"<original_size><width>{width}</width><height>{height}</height></original_size>"
            f"<labels>{labels}</labels></task></meta>\n"
        )


def _format_attribute(is_accepted: bool) -> str:
    return f'<attribute name="accepted">{str(is_accepted).lower()}</attribute>'
