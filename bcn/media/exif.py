"""The focal length that a photo's metadata gives."""

import math
import re

from PIL import ExifTags, Image

_FILM_DIAGONAL_MM, _WIDEST_LENS_MM = math.hypot(36, 24), 8
# Of camera sensors. An editor that crops may rewrite the size tags, so the shape is checked too.
_SENSOR_ASPECT_RATIOS = (4 / 3, 3 / 2, 16 / 9)
_ASPECT_RATIO_TOLERANCE = 0.01
_XMP_CROP_PATTERN = re.compile(r"""crs:HasCrop(=["']|>)True""")


def focal_length_px(image: Image.Image) -> float | None:
    """Compute the focal length from the 35 mm equivalent in an image's EXIF.

    Args:
        image: As opened from its file.

    Returns:
        The focal length in pixels. None if EXIF has none, or if the image may have been cropped,
        which invalidates it. A resized image counts as cropped, since the tags cannot tell which.
    """
    exif = image.getexif()
    tags, tag = exif.get_ifd(ExifTags.IFD.Exif), ExifTags.Base
    equivalent_mm = tags.get(tag.FocalLengthIn35mmFilm)
    if not (isinstance(equivalent_mm, int) and equivalent_mm >= _WIDEST_LENS_MM):
        return None
    # Sets, because a quarter turn swaps the sides.
    stated_sizes_px = [
        {tags.get(tag.ExifImageWidth), tags.get(tag.ExifImageHeight)},
        {exif.get(tag.ImageWidth, image.width), exif.get(tag.ImageLength, image.height)},
    ]
    has_stated_size = all(size_px == set(image.size) for size_px in stated_sizes_px)
    has_sensor_shape = any(
        math.isclose(max(image.size) / min(image.size), ratio, rel_tol=_ASPECT_RATIO_TOLERANCE)
        for ratio in _SENSOR_ASPECT_RATIOS
    )
    has_crop_flag = _XMP_CROP_PATTERN.search(str(image.info.get("xmp")))
    if not has_stated_size or not has_sensor_shape or has_crop_flag:
        return None
    return equivalent_mm * math.hypot(*image.size) / _FILM_DIAGONAL_MM
