import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from genfair import InputError
from genfair.data import images
from genfair.data.examples import load_examples
from genfair.data.images import IMAGE_HASHES, check_images, open_image

RAMP = np.arange(256).reshape(16, 16)


def table_of(folder, cells, column="images", **options):
    pd.DataFrame({"id": range(len(cells)), column: cells, "reference": "Clear."}).to_csv(
        folder / "a.csv", index=False
    )
    return load_examples(folder / "a.csv", **options)


def save(path, levels=RAMP, dtype=np.uint8):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(levels.astype(dtype)).save(path)
    return path


@pytest.mark.parametrize(
    ("name", "levels", "dtype"),
    [
        ("16.png", RAMP * 257, np.uint16),
        ("12-in-16.png", RAMP * 16 + 100, np.uint16),
        ("16.tiff", RAMP * 200, np.uint16),
        ("signed.tiff", RAMP * 12 - 1000, np.int32),
        ("float.tiff", RAMP / 255, np.float32),
        ("8.png", RAMP, np.uint8),
    ],
)
def test_an_image_of_any_depth_keeps_all_its_levels(tmp_path, name, levels, dtype):
    assert np.array_equal(open_image(str(save(tmp_path / name, levels, dtype))), RAMP)


def test_a_dim_image_of_8_bits_is_not_stretched_and_a_blank_one_stays_blank(tmp_path):
    assert np.array_equal(open_image(str(save(tmp_path / "a.png", RAMP // 4))), RAMP // 4)
    assert not np.any(open_image(str(save(tmp_path / "b.png", RAMP * 0 + 900, np.uint16))))


@pytest.mark.parametrize("column", ["images", "Image", "image_path"])
def test_paths_start_beside_the_table_or_at_the_root(tmp_path, column):
    cells = ["x/a.png | b.png", "/elsewhere/c.png"]
    found = table_of(tmp_path, cells, column).frame["images"].tolist()
    assert found == [[str(tmp_path / "x/a.png"), str(tmp_path / "b.png")], ["/elsewhere/c.png"]]
    assert table_of(tmp_path, cells, column, image_root="/root").frame["images"][0][1] == "/root/b.png"


def test_splits_keep_an_image_together_wherever_it_lies(tmp_path):
    cells = [f"{index // 2}.png" for index in range(200)]
    splits = table_of(tmp_path, cells).text("split")
    assert splits == table_of(tmp_path, cells, image_root="/moved").text("split")
    assert splits[::2] == splits[1::2]
    assert len(set(splits)) == 3


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "does not exist"),
        (lambda path: path.write_bytes(b"DICM"), "is in no known format"),
        (lambda path: path.write_bytes(path.read_bytes()[:-200]), "cannot be read: .*truncated"),
    ],
)
def test_an_unreadable_image_is_named_with_its_row(tmp_path, damage, message):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64))
    save(tmp_path / "good.jpg")
    damage(save(tmp_path / "bad.jpg", noise))
    with pytest.raises(InputError, match=rf"a.csv, row 3: the image .*bad.jpg {message}"):
        check_images(table_of(tmp_path, ["good.jpg", "good.jpg|bad.jpg"]), {})


def test_an_image_counts_by_content_and_is_read_again_only_once_changed(tmp_path, monkeypatch):
    for name in ("a.png", "b.png"):
        save(tmp_path / name)
    table, known, opened = table_of(tmp_path, ["a.png", "b.png"]), {}, []
    before = check_images(table, known).text(IMAGE_HASHES)
    assert before[0] == before[1]
    monkeypatch.setattr(images, "open_image", opened.append)
    save(tmp_path / "b.png", RAMP[:8])
    after = check_images(table, known).text(IMAGE_HASHES)
    assert (after[0] == before[0], after[1] == before[1], len(opened)) == (True, False, 1)


def test_a_missing_level_is_black_and_spoils_no_other(tmp_path):
    assert np.array_equal(
        open_image(str(save(tmp_path / "a.tiff", np.where(RAMP == 7, np.nan, RAMP), np.float32))),
        RAMP * (RAMP != 7),
    )


def test_a_photograph_is_turned_upright(tmp_path):
    orientation = Image.Exif()
    orientation[0x0112] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "a.jpg", exif=orientation)
    assert open_image(str(tmp_path / "a.jpg")).size == (4, 8)


def test_colour_of_12_bits_in_16_is_refused_since_pillow_would_leave_16_levels(tmp_path):
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    header, row = (
        struct.pack(">IIBBBBB", 2, 1, 16, 2, 0, 0, 0),
        struct.pack(">B6H", 0, 0, 0, 0, 4095, 4095, 4095),
    )
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(row)) + chunk(b"IEND", b"")
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    with pytest.raises(InputError, match="must be saved as grey"):
        check_images(table_of(tmp_path, ["a.png"]), {})
