import math

import pytest
from PIL import ExifTags, Image

from bcn.media.images import ImageFile

Tag = ExifTags.Base


def read_focal_px(path, size_px, exif_size_px, main_tags=(), **save_options):
    exif = Image.Exif()
    exif.update(main_tags)
    size_tags = zip((Tag.ExifImageWidth, Tag.ExifImageHeight), exif_size_px, strict=False)
    exif.get_ifd(ExifTags.IFD.Exif).update({Tag.FocalLengthIn35mmFilm: 26, **dict(size_tags)})
    Image.new("RGB", size_px).save(path, exif=exif, **save_options)
    with ImageFile(path) as image:
        return image.focal_px


@pytest.mark.parametrize(
    ("size_px", "exif_size_px"),
    [((400, 300), (400, 300)), ((300, 400), (400, 300)), ((602, 400), (602, 400))],
)
def test_focal_length_is_used_for_uncropped_photo(size_px, exif_size_px, tmp_path):
    expected_px = 26 / 43.27 * math.hypot(*size_px)
    focal_px = read_focal_px(tmp_path / "a.jpg", size_px, exif_size_px)
    assert focal_px == pytest.approx(expected_px, rel=1e-3)


@pytest.mark.parametrize(
    ("size_px", "exif_size_px", "options"),
    [
        pytest.param((200, 150), (400, 300), {}, id="crop of the same shape"),
        pytest.param((200, 150), (), {}, id="no size tags"),
        pytest.param((120, 290), (120, 290), {}, id="rewritten tags, shape of no sensor"),
        pytest.param(
            (200, 150),
            (200, 150),
            {"main_tags": {Tag.ImageWidth: 400, Tag.ImageLength: 300}},
            id="partly rewritten tags",
        ),
        pytest.param(
            (200, 150),
            (200, 150),
            {"xmp": b'<rdf:Description crs:HasCrop="True"/>'},
            id="rewritten tags, crop in XMP",
        ),
    ],
)
def test_focal_length_is_ignored_after_crop(size_px, exif_size_px, options, tmp_path):
    assert read_focal_px(tmp_path / "a.jpg", size_px, exif_size_px, **options) is None
