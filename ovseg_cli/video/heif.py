"""Reading HEIF photos, such as an iPhone's.

PyAV decodes each tile as a stream, but does not expose how they form the image. That is read here
from the file's `meta` box (ISO/IEC 23008-12).
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorTrc

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.video.frames import check_size
from ovseg_cli.video.tone_mapping import choose_background, map_hdr_to_sdr, remove_alpha

HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
MAX_HEADER_BYTES = 4 << 20
_ALPHA_URNS = (b"urn:mpeg:hevc:2015:auxid:1", b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha")
_FULL_BOX_BYTES = 4  # version and flags
_PARSE_ERRORS = (struct.error, LookupError, ValueError)

type Box = tuple[bytes, bytes]  # type and content


@dataclass(frozen=True)
class _Item:
    properties: list[Box]  # transformations apply in this order
    tile_ids: list[int]  # in row-major order; the item's own id unless it is a grid

    def get_property(self, box_type: bytes) -> bytes:
        return dict(self.properties).get(box_type, b"")

    @property
    def size_wh(self) -> tuple[int, int]:
        width, height = struct.unpack_from(">II", self.get_property(b"ispe"), _FULL_BOX_BYTES)
        return width, height


def is_heif(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(12)
    return head[4:8] == b"ftyp" and head[8:] in HEIF_BRANDS


def read_heif_size(path: Path) -> tuple[int, int]:
    """Return the size as coded, with its sides swapped if it is shown sideways."""
    try:
        item, _ = _read_primary_item(path)
        is_sideways = int.from_bytes(item.get_property(b"irot")) % 2
        return item.size_wh[::-1] if is_sideways else item.size_wh
    except _PARSE_ERRORS as error:
        raise OvsegError(f"{path} is a damaged HEIF file") from error


def read_heif_image(path: Path) -> np.ndarray:
    """Return the primary image as upright RGB."""
    try:
        item, alpha_item = _read_primary_item(path)
        image = _decode_item(path, item, "rgb24")
        if alpha_item and alpha_item.size_wh == item.size_wh:
            rgba = np.dstack([image, _decode_item(path, alpha_item, "gray")])
            image = remove_alpha(rgba, choose_background(rgba))
        return _apply_transformations(image, item.properties)
    except (av.FFmpegError, ZeroDivisionError, *_PARSE_ERRORS) as error:
        raise OvsegError(f"{path} is damaged, or a kind of HEIF that cannot be decoded") from error


def _decode_item(path: Path, item: _Item, format_name: str) -> np.ndarray:
    width, height = item.size_wh
    check_size(path, width, height)
    tiles = {}
    with av.open(str(path.absolute()), "r", "mov", {"codec_whitelist": "none"}) as container:
        streams = [stream for stream in container.streams.video if stream.id in item.tile_ids]
        for packet in container.demux(tuple(streams)):
            stream = packet.stream
            if packet.size and isinstance(stream, av.VideoStream):
                tiles[stream.id] = _decode_tile(stream, packet, format_name)
    column_count = -(-width // tiles[item.tile_ids[0]].shape[1])
    rows = [
        np.hstack([tiles[tile_id] for tile_id in item.tile_ids[start : start + column_count]])
        for start in range(0, len(item.tile_ids), column_count)
    ]
    return np.vstack(rows)[:height, :width]


def _decode_tile(stream: av.VideoStream, packet: av.Packet, format_name: str) -> np.ndarray:
    # A decoder of its own is freed after the tile; the stream's would live until the file closes.
    decoder = av.VideoCodecContext.create(stream.codec_context.codec, "r")
    decoder.extradata, decoder.thread_count = stream.codec_context.extradata, 1
    av_frame = [*decoder.decode(packet), *decoder.decode(None)][0]
    assert isinstance(av_frame, av.VideoFrame)
    tile = av_frame.to_ndarray(format=format_name)
    if tile.ndim == 3 and av_frame.color_trc in (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084):
        return map_hdr_to_sdr(tile, is_pq=av_frame.color_trc == ColorTrc.SMPTE2084)
    return tile


def _apply_transformations(image: np.ndarray, properties: list[Box]) -> np.ndarray:
    for box_type, content in properties:
        if box_type == b"irot":
            image = np.rot90(image, content[0] & 3)
        elif box_type == b"imir":
            image = np.flip(image, content[0] & 1)
        elif box_type == b"clap":  # a size, and the offset of its centre, as fractions
            terms = struct.unpack_from(">IIIIiIiI", content)
            width, height, x, y = (terms[i] / terms[i + 1] for i in range(0, len(terms), 2))
            left = max(0, round(x + (image.shape[1] - width) / 2))
            top = max(0, round(y + (image.shape[0] - height) / 2))
            image = image[top : top + round(height), left : left + round(width)]
    if not image.size:
        raise ValueError("the clean aperture is empty")
    return np.ascontiguousarray(image)


def _read_primary_item(path: Path) -> tuple[_Item, _Item | None]:
    """Return the primary image, and its alpha plane if it has one."""
    meta = dict(_iter_boxes(_read_meta_box(path)[_FULL_BOX_BYTES:]))
    properties = _parse_properties(meta[b"iprp"])
    references = dict(_iter_references(meta.get(b"iref", b"")))

    def get_item(item_id: int) -> _Item:
        return _Item(properties[item_id], references.get((b"dimg", item_id), [item_id]))

    primary_id = int.from_bytes(meta[b"pitm"][_FULL_BOX_BYTES:])
    auxiliary_items = (
        get_item(item_id)
        for (box_type, item_id), target_ids in references.items()
        if box_type == b"auxl" and primary_id in target_ids
    )
    for item in auxiliary_items:
        if item.get_property(b"auxC")[_FULL_BOX_BYTES:].partition(b"\0")[0] in _ALPHA_URNS:
            return get_item(primary_id), item
    return get_item(primary_id), None


def _read_meta_box(path: Path) -> bytes:
    with path.open("rb") as file:
        while True:
            size, box_type = struct.unpack(">I4s", file.read(8))
            content_size = int.from_bytes(file.read(8)) - 16 if size == 1 else size - 8
            if content_size < 0:
                raise ValueError("no meta box")
            if box_type == b"meta":
                return file.read(min(content_size, MAX_HEADER_BYTES))
            file.seek(content_size, 1)


def _iter_boxes(data: bytes) -> Iterator[Box]:
    offset = 0
    while offset < len(data):
        size, box_type = struct.unpack_from(">I4s", data, offset)
        if size < 8:
            raise ValueError(f"box size {size}")
        yield box_type, data[offset + 8 : offset + size]
        offset += size


def _iter_references(iref: bytes) -> Iterator[tuple[tuple[bytes, int], list[int]]]:
    """Yield ((reference type, item id), target item ids)."""
    id_code = "I" if iref and iref[0] else "H"
    for box_type, content in _iter_boxes(iref[_FULL_BOX_BYTES:]):
        item_id, count = struct.unpack_from(f">{id_code}H", content)
        target_ids = struct.unpack_from(f">{id_code}H{count}{id_code}", content)[2:]
        yield (box_type, item_id), list(target_ids)


def _parse_properties(iprp: bytes) -> dict[int, list[Box]]:
    """Return each item's properties, by item id."""
    boxes = list(_iter_boxes(iprp))
    all_properties = list(_iter_boxes(dict(boxes)[b"ipco"]))
    properties = {}
    for ipma in (content for box_type, content in boxes if box_type == b"ipma"):
        entry_header = struct.Struct(">IB" if ipma[0] else ">HB")
        index_code, index_mask = ("H", 0x7FFF) if ipma[3] & 1 else ("B", 0x7F)
        offset = _FULL_BOX_BYTES + 4
        for _ in range(int.from_bytes(ipma[_FULL_BOX_BYTES:offset])):
            item_id, count = entry_header.unpack_from(ipma, offset)
            associations = struct.Struct(f">{count}{index_code}")
            offset += entry_header.size
            indices = [value & index_mask for value in associations.unpack_from(ipma, offset)]
            properties[item_id] = [all_properties[index - 1] for index in indices if index]
            offset += associations.size
    return properties
