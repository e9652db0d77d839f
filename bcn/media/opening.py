"""One way to read the frames of any image or video file."""

from pathlib import Path

from bcn.core.errors import InputError
from bcn.media.images import IMAGE_SUFFIXES, ImageFile, UnknownImageFormatError
from bcn.media.sources import MediaSource, get_size_bytes
from bcn.media.video import VIDEO_SUFFIXES, UnknownVideoFormatError, Video

# Known so that they are reported. A camera's raw file would pass for a TIFF of its thumbnail.
_UNREAD_SUFFIXES = frozenset(
    {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw"}
    | {".exr", ".jp2", ".jxl", ".pgm", ".ppm", ".psd", ".tga", ".h264", ".hevc", ".rm", ".rmvb"}
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | _UNREAD_SUFFIXES

Media = ImageFile | Video


def open_media(
    source: MediaSource, capture_fps: float | None = None, separate_fields: bool = False
) -> Media:
    """Open an image or a video, recognized by its content unless it has a video's suffix.

    Args:
        source: The file.
        capture_fps, separate_fields: See `Video`.

    Returns:
        A context manager with `timed_frames()`, `frame_count`, `moves` and `focal_px`.

    Raises:
        InputError: `source` is empty, damaged, or not in a supported format.
        OSError: `source` cannot be opened.
    """
    suffix = source.suffix.lower()
    if suffix in _UNREAD_SUFFIXES:
        raise InputError(f"{source} is in a format that bcn does not read. Save it as JPEG or MP4.")
    if isinstance(source, Path) and (source.is_fifo() or source.is_char_device()):
        if suffix not in VIDEO_SUFFIXES:
            raise InputError(f"{source} is a pipe or a device. Give a file, or a camera's index.")
    elif not get_size_bytes(source):
        raise InputError(f"{source} is empty: it has 0 bytes.")
    if suffix in VIDEO_SUFFIXES:
        return Video(source, capture_fps=capture_fps, separate_fields=separate_fields)
    try:
        return ImageFile(source, capture_fps)
    except UnknownImageFormatError as image_error:
        try:
            return Video(source, capture_fps=capture_fps, separate_fields=separate_fields)
        except UnknownVideoFormatError:
            if suffix in IMAGE_SUFFIXES:
                raise image_error from None
            raise InputError(
                f"{source} is not an image or a video in a format that bcn reads, such as JPEG, "
                "PNG or MP4."
            ) from None
