"""High bit depths, transparency, files of several frames, and HEIF."""

import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile
from footage import load_cat
from media_files import make_box, write_tiled_heif
from PIL import ExifTags, Image

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.pipeline.inputs import find_one_source, find_sources
from ovseg_cli.video.image_reader import read_header, read_image

RAMP = np.tile(np.linspace(0, 1, 128), (96, 1))
PHOTO = np.ascontiguousarray(load_cat()[80:180, 130:280])


@pytest.mark.parametrize(
    ("name", "dtype", "low", "high", "channel_count"),
    [
        ("thermal.png", "uint16", 7600, 8300, 1),
        ("twelve-bit.png", "uint16", 0, 4095, 3),
        ("twelve-bit.pgm", "uint16", 0, 4095, 1),
        ("twelve-bit.tif", "uint16", 0, 4095, 3),
        ("full.tif", "uint16", 0, 65535, 1),
        ("signed.tif", "int16", -500, 900, 1),
        ("celsius.tif", "float32", -5.5, 37.2, 1),
    ],
)
def test_the_range_in_use_is_spread_over_8_bits(tmp_path, name, dtype, low, high, channel_count):
    pixels = np.dstack([low + (high - low) * RAMP] * channel_count).astype(dtype)
    pixels[0, 0] = np.nan if dtype == "float32" else np.iinfo(dtype).max  # a defective pixel
    cv2.imwrite(tmp_path / name, pixels)
    image = read_image(tmp_path / name)
    assert image.dtype == np.uint8 and image.shape == (96, 128, 3)
    assert np.abs(image[1:, :, 1] - 255 * RAMP[1:]).max() <= 1.5


@pytest.mark.parametrize("layout", ["directory", "gray stack", "rgb stack"])
def test_a_deep_sequence_has_steady_brightness(tmp_path, layout):
    frames = np.array([7000 + 100 * RAMP] * 3, np.uint16)
    frames[1, :20, :20] = 7400  # a warm object in one frame
    if layout == "directory":
        for index, frame in enumerate(frames):
            cv2.imwrite(tmp_path / f"{index}.png", frame)
    elif layout == "gray stack":
        tifffile.imwrite(tmp_path / "a.tif", frames, photometric="minisblack", byteorder=">")
    else:
        tifffile.imwrite(tmp_path / "a.tif", np.stack([frames] * 3, -1), photometric="rgb")
    images = [frame.image for frame in find_one_source(tmp_path).open()]
    assert [image[-1, -1, 0] for image in images] == [64] * 3 and images[1][0, 0, 0] == 255


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.png", "RGBA"), ("a.png", "LA"), ("a.png", "P"), ("a.webp", "RGBA"), ("a.tif", "RGBA")],
)
@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_contrasts_with_its_transparent_background(tmp_path, name, mode, ink):
    rgba = np.dstack([PHOTO, np.zeros(PHOTO.shape[:2], np.uint8)])  # the photo is invisible
    rgba[:30] = ink, ink, ink, 255
    Image.fromarray(rgba).convert(mode).save(tmp_path / name, lossless=True, exact=True)
    image = read_image(tmp_path / name)
    assert (image[:30] == ink).all() and (image[30:] == 255 - ink).all()


def test_partial_alpha_is_blended_after_exif_rotation(tmp_path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    rgba = np.dstack([PHOTO, np.full(PHOTO.shape[:2], 51, np.uint8)])
    Image.fromarray(rgba).save(tmp_path / "a.png", exif=exif)
    assert np.abs(read_image(tmp_path / "a.png") - (204 + np.rot90(PHOTO, -1) / 5)).max() <= 1


@pytest.mark.parametrize("suffix", [".webp", ".avif", ".png", ".apng", ".tif"])
def test_an_image_of_several_frames_is_a_clip(tmp_path, suffix):
    expected = [PHOTO[:64, 20 * index : 20 * index + 64] for index in range(4)]
    first, *others = map(Image.fromarray, expected)
    options = {"save_all": True, "duration": [40, 40, 200, 40], "quality": 95, "speed": 10}
    if suffix == ".tif":  # with a thumbnail
        options, others = {"save_all": True}, [first.resize((8, 8)), *others]
    for number in (1, 2):
        first.save(tmp_path / f"take{number}{suffix}", append_images=others, **options)
    source, _ = find_sources([tmp_path])
    frames = list(reader := replace(source, frame_rate=2).open())
    times = [0, 0.5, 1, 1.5] if suffix == ".tif" else [0, 0.04, 0.08, 0.28]
    assert [frame.seconds for frame in frames] == pytest.approx(times)
    assert source.uses_frame_rate == (suffix == ".tif") and reader.estimate_length() == 4
    assert all(cv2.PSNR(f.image, image) > 30 for f, image in zip(frames, expected, strict=True))
    assert (next(reader.read_from(2, times[2])).image == frames[2].image).all()


def test_a_tiff_with_a_thumbnail_is_one_photo(tmp_path):
    photo = Image.fromarray(PHOTO)
    photo.save(tmp_path / "a.tif", save_all=True, append_images=[photo.resize((15, 10))])
    [frame] = find_one_source(tmp_path / "a.tif").open()
    assert (frame.image == PHOTO).all()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_truncated_image_of_several_frames_is_read_with_a_warning(tmp_path, suffix):
    first, *others = (Image.fromarray(PHOTO[:64, n : n + 64]) for n in range(6))
    first.save(path := tmp_path / f"a{suffix}", save_all=True, append_images=others)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert len(list(reader := find_one_source(path).open())) == 4
    assert reader.warnings == ["it cannot be read past frame 3"]


@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        ([], PHOTO),
        ([(b"irot", b"\3")], np.rot90(PHOTO, -1)),
        ([(b"irot", b"\1"), (b"imir", b"\1")], np.rot90(PHOTO)[:, ::-1]),
        ([(b"clap", struct.pack(">8i", 100, 1, 80, 1, -50, 2, 10, 1))], PHOTO[20:, :100]),
    ],
)
def test_a_tiled_heif_is_assembled_and_turned_upright(tmp_path, boxes, expected):
    path = write_tiled_heif(tmp_path / "IMG_0001.HEIC", PHOTO, 64, [make_box(*b) for b in boxes])
    [frame] = find_one_source(tmp_path).open()
    assert cv2.PSNR(frame.image, np.ascontiguousarray(expected)) > 35
    assert read_header(path.rename(tmp_path / "misnamed.jpg")).format_name == "HEIF"


def test_a_damaged_heif_gives_an_image_or_one_error(tmp_path):
    content = write_tiled_heif(path := tmp_path / "a.heic", PHOTO, 64).read_bytes()
    generator, error_count = np.random.default_rng(0), 0
    for offset in generator.integers(content.index(b"meta"), len(content), 60):
        path.write_bytes(content[:offset] + generator.bytes(2) + content[offset + 2 :])
        try:
            assert read_image(path).shape[2] == 3
        except OvsegError:
            error_count += 1
    assert error_count > 10
