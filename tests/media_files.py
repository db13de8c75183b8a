"""Writers of small video and HEIF files."""

import struct

import av
import numpy as np


def encode_video(
    path,
    *image_lists,
    codec="libx264",
    format_name=None,
    options=None,
    first_pts=0,
    source_format="rgb24",
    **codec_attributes,
):
    """Write a stream of 24 frames a second for each of `image_lists`."""
    with av.open(str(path), "w", format_name) as container:
        streams = [container.add_stream(codec, 24, options) for _ in image_lists]
        for stream, images in zip(streams, image_lists, strict=True):
            context = stream.codec_context
            context.height, context.width = images[0].shape[:2]
            context.pix_fmt, context.thread_count = "yuvj420p" if codec == "mjpeg" else "yuv420p", 1
            for name, value in codec_attributes.items():
                setattr(context, name, value)
        for stream, images in zip(streams, image_lists, strict=True):
            for pts, image in enumerate(images, first_pts):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), source_format)
                frame.pts = pts
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return path


def concatenate_files(path, parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def add_sei_rotation(path, degrees):
    """Return a copy of an H.264 video whose rotation is in the bitstream, not the container."""
    rotated_path = path.with_stem(f"{path.stem}-rotated")
    with av.open(path) as source, av.open(rotated_path, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        description = f"h264_metadata=display_orientation=insert:rotate={degrees}"
        bitstream_filter = av.BitStreamFilterContext(description, source.streams.video[0], stream)
        for packet in source.demux():
            for filtered in bitstream_filter.filter(packet if packet.size else None):
                filtered.stream = stream
                target.mux(filtered)
    return rotated_path


def make_box(box_type, *contents, version=None):
    content = (b"" if version is None else bytes([version, 0, 0, 0])) + b"".join(contents)
    return struct.pack(">I4s", 8 + len(content), box_type) + content


def write_tiled_heif(path, image, tile_side, transformations=()):
    """Write a grid of HEVC tiles, as an iPhone does. `transformations` are property boxes."""
    height, width = image.shape[:2]
    padded = np.pad(image, [(0, -height % tile_side), (0, -width % tile_side), (0, 0)], "edge")
    rows = np.split(padded, padded.shape[0] // tile_side)
    tiles = [tile for row in rows for tile in np.split(row, row.shape[1] // tile_side, axis=1)]
    options = {"preset": "ultrafast", "x265-params": "keyint=1:qp=10:log-level=none:pools=none"}
    encode_video(path, tiles, codec="libx265", format_name="mp4", options=options)
    with av.open(path) as container:
        configuration = container.streams.video[0].codec_context.extradata
        payloads = [bytes(packet) for packet in container.demux() if packet.size]
    grid_id, tile_ids = len(tiles) + 1, range(1, len(tiles) + 1)
    grid = struct.pack(">2xBBHH", len(rows) - 1, len(tiles) // len(rows) - 1, width, height)
    properties = [
        make_box(b"hvcC", configuration),
        make_box(b"ispe", struct.pack(">II", tile_side, tile_side), version=0),
        make_box(b"ispe", struct.pack(">II", width, height), version=0),
        *transformations,
    ]
    items = [(n, b"hvc1", [0x81, 2]) for n in tile_ids]
    items.append((grid_id, b"grid", range(3, len(properties) + 1)))
    file_type = make_box(b"ftyp", b"heic\0\0\0\0mif1heic")
    locations, offset = [], len(file_type) + 8
    for item_id, payload in enumerate(payloads, 1):
        locations.append(struct.pack(">HHHHII", item_id, 0, 0, 1, offset, len(payload)))
        offset += len(payload)
    locations.append(struct.pack(">HHHHII", grid_id, 1, 0, 1, 0, len(grid)))
    infos = [make_box(b"infe", struct.pack(">HH4sx", n, 0, t), version=2) for n, t, _ in items]
    associations = [struct.pack(">HB", n, len(indices)) + bytes(indices) for n, _, indices in items]
    references = struct.pack(f">{len(tiles) + 2}H", grid_id, len(tiles), *tile_ids)
    meta = make_box(
        b"meta",
        make_box(b"hdlr", struct.pack(">4x4s13x", b"pict"), version=0),
        make_box(b"pitm", struct.pack(">H", grid_id), version=0),
        make_box(b"iinf", struct.pack(">H", len(items)), *infos, version=0),
        make_box(b"iref", make_box(b"dimg", references), version=0),
        make_box(
            b"iprp",
            make_box(b"ipco", *properties),
            make_box(b"ipma", struct.pack(">I", len(items)), *associations, version=0),
        ),
        make_box(b"idat", grid),
        make_box(b"iloc", struct.pack(">BBH", 0x44, 0, len(items)), *locations, version=1),
        version=0,
    )
    path.write_bytes(file_type + make_box(b"mdat", *payloads) + meta)
    return path
