import numpy as np
import pytest
from PIL import Image
from skimage import data

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.video import contact_sheet

TILE = contact_sheet.tile(data.chelsea(), "0:00.0  cat.mp4")
each_format = pytest.mark.parametrize("name", ["sheet.png", "sheet.jpg"])


@each_format
def test_a_sheet_replaces_an_earlier_sheet(tmp_path, name):
    for tile_count in (1, 2):
        contact_sheet.write(tmp_path / name, [TILE] * tile_count)
    with Image.open(tmp_path / name) as image:
        assert np.asarray(image).shape[1] > 2 * TILE.shape[1]


@each_format
@pytest.mark.parametrize("is_edited_sheet", [False, True])
def test_another_image_is_not_overwritten(tmp_path, name, is_edited_sheet):
    path, image, metadata = tmp_path / name, data.coffee(), {}
    if is_edited_sheet:
        contact_sheet.write(path, [TILE])
        with Image.open(path) as sheet:
            image, metadata = np.array(sheet), sheet.info
        image[100:120, 100:120] = 255
    Image.fromarray(image).save(path, comment=metadata.get("comment"))
    content = path.read_bytes()
    with pytest.raises(OvsegError, match="not an unmodified contact sheet"):
        contact_sheet.write(path, [TILE])
    assert path.read_bytes() == content and list(tmp_path.iterdir()) == [path]


@each_format
def test_an_unsigned_sheet_from_an_earlier_release_is_replaced(tmp_path, monkeypatch, name):
    with monkeypatch.context() as patch:
        patch.setattr(contact_sheet, "PAPER", 32)
        patch.setattr(contact_sheet, "sign_sheet", lambda encoded: encoded)
        contact_sheet.write(tmp_path / name, [TILE] * 3)
    contact_sheet.write(tmp_path / name, [TILE])
    assert b"ovseg preview" in (tmp_path / name).read_bytes()
