import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pillow_heif
import pytest
import tifffile

from fewbox_common.errors import UserError
from fewbox_common.images.decoding import convert_pil_to_rgb, inspect_image, read_image

GRAY = np.linspace(0, 255, 24 * 40).reshape(24, 40).astype(np.uint8)
COLOR = np.dstack([GRAY, GRAY[::-1], GRAY // 2])


@pytest.mark.parametrize(
    ("mode", "format_name"), [("RGBA", "PNG"), ("CMYK", "JPEG"), ("RGB", "TIFF"), ("RGB", "WEBP")]
)
def test_format_is_detected_by_content(mode, format_name, tmp_path):
    PIL.Image.fromarray(COLOR).convert(mode).save(tmp_path / "a.jpg", format_name)
    assert np.abs(read_image(tmp_path / "a.jpg") - COLOR.astype(int)).mean() < 4


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("factor", [16, 257])
@pytest.mark.parametrize("pixels", [GRAY[..., None], COLOR], ids=["gray", "color"])
def test_twelve_and_sixteen_bits(suffix, factor, pixels, tmp_path):
    path = tmp_path / f"a.{suffix}"
    cv2.imwrite(str(path), pixels[..., ::-1].astype(np.uint16) * factor)
    assert np.abs(read_image(path) - pixels.astype(int)).max() <= 1


def test_floats_and_transparency(tmp_path):
    PIL.Image.fromarray(GRAY.astype(np.float32) / 255).save(tmp_path / "a.tif")
    assert (read_image(tmp_path / "a.tif") == GRAY[..., None]).all()
    PIL.Image.new("P", (4, 4)).save(tmp_path / "a.png", transparency=0)
    assert (read_image(tmp_path / "a.png") == 255).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
def test_exif_rotation(suffix, tmp_path):
    path, exif = tmp_path / f"a.{suffix}", PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(GRAY).save(path, exif=exif)
    assert inspect_image(path).size == (24, 40)
    assert np.abs(read_image(path)[..., 0] - np.rot90(GRAY, -1).astype(int)).mean() < 3


def test_image_bomb(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 50000 50000 255 ")
    with pytest.raises(UserError, match=r"a\.pgm.*too large"):
        read_image(tmp_path / "a.pgm")


def test_tiff_bomb(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GRAY)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for name in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[name].overwrite(14_000)
    with pytest.raises(UserError, match="too large"):
        inspect_image(tmp_path / "a.tif")


def test_truncated_tiff(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, COLOR)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(UserError, match="cannot be decoded"):
        inspect_image(path)


def test_heic_rotation(tmp_path):
    heif, exif = pillow_heif.from_pillow(PIL.Image.fromarray(COLOR)), PIL.Image.Exif()
    exif[0x0112] = 6
    heif.save(tmp_path / "a.heic", exif=exif.tobytes(), quality=95)
    assert inspect_image(tmp_path / "a.heic").size == (24, 40)
    assert np.abs(read_image(tmp_path / "a.heic") - np.rot90(COLOR, -1).astype(int)).mean() < 8


@pytest.fixture
def round_trip_tiff(tmp_path):
    def round_trip(pixels, **options):
        tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
        decoded = read_image(tmp_path / "a.tif")
        assert inspect_image(tmp_path / "a.tif").size == decoded.shape[1::-1]
        return decoded

    return round_trip


@pytest.mark.parametrize(
    ("dtype", "factor"),
    [("u1", 1), ("u2", 257), ("i2", 1), ("u4", 0x01010101), ("i4", 1), ("f2", 1), ("f8", 1 / 255)],
)
@pytest.mark.parametrize(
    "options",
    [{}, {"byteorder": ">", "compression": "zlib"}, {"bigtiff": True, "tile": (16, 16)}],
    ids=str,
)
def test_tiff_sample_types_and_layouts(dtype, factor, options, round_trip_tiff):
    gray, color = ((pixels.astype(float) * factor).astype(dtype) for pixels in (GRAY, COLOR))
    planar = {"photometric": "rgb", "planarconfig": "separate"}
    bands = {"photometric": "minisblack", "planarconfig": "contig"}
    for pixels, layout, expected in [
        (gray, {}, GRAY[..., None]),
        (gray, {"photometric": "miniswhite"}, 255 - GRAY[..., None]),
        (color, {"photometric": "rgb"}, COLOR),
        (np.moveaxis(color, 2, 0), planar, COLOR),
        (np.dstack([color, gray, gray]), bands, COLOR),
    ]:
        assert (round_trip_tiff(pixels, **layout, **options) == expected).all()


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "RGBX", "CMYK", "YCbCr"])
def test_8_bit_tiff_equals_pillow(mode, tmp_path):
    image = PIL.Image.fromarray(np.dstack([COLOR, GRAY[:, ::-1]]))
    image = (image if "A" in mode else image.convert("RGB")).convert(mode)
    image.save(tmp_path / "a.tif", compression="tiff_lzw")
    with PIL.Image.open(tmp_path / "a.tif") as expected:
        assert (read_image(tmp_path / "a.tif") == convert_pil_to_rgb(expected)).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_orientation(orientation, round_trip_tiff):
    image = PIL.Image.fromarray(GRAY)
    image.getexif()[0x0112] = orientation
    decoded = round_trip_tiff(GRAY / 255, extratags=[(0x0112, "H", 1, orientation)])
    assert np.array_equal(decoded[..., 0], PIL.ImageOps.exif_transpose(image))


@pytest.mark.parametrize(
    ("dtype", "nodata", "tags"),
    [
        *(("f4", value, []) for value in (np.nan, -np.inf, -9999, -3.4e38, 9.96921e36, 0)),
        ("f8", -1e300, []),
        ("i2", -32768, []),
        ("u2", 65535, []),
        ("u2", 4000, [(42113, "s", 0, "4000")]),
    ],
)
def test_nodata_has_no_effect_on_the_scale(dtype, nodata, tags, round_trip_tiff):
    valid = (GRAY // 16 + 290.0).astype(dtype)
    pixels = np.vstack([valid, np.full((3, 40), nodata, dtype)])
    decoded = round_trip_tiff(pixels, extratags=tags)
    assert (decoded[:24, :, 0] == GRAY // 16 * 17).all()


def test_stacks_pyramids_and_thumbnails(tmp_path):
    path, thumbnail = tmp_path / "a.tif", GRAY[::2, ::2]
    for pages, is_stack in [
        ([(GRAY, 0), (255 - GRAY, 0)], True),
        ([(GRAY, 0), (thumbnail, 1)], False),
        ([(thumbnail, 1), (GRAY, 0)], False),
    ]:
        with tifffile.TiffWriter(path) as writer:
            for pixels, subfiletype in pages:
                writer.write(pixels, subfiletype=subfiletype)
        assert inspect_image(path).is_stack == is_stack
        assert (read_image(path)[..., 0] == GRAY).all()
