"""Reading photos as people have them: any common format, colour mode and orientation."""

import importlib
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Self

import cv2
import numpy as np
from PIL import Image, ImageOps

from bcn.core.errors import InputError
from bcn.media.exif import focal_length_px
from bcn.media.hdr import tone_map
from bcn.media.sources import MediaSource

IMAGE_SUFFIXES = frozenset(
    {".apng", ".avif", ".bmp", ".heic", ".heif", ".hif", ".jfif", ".jpe", ".jpeg", ".jpg", ".mpo"}
    | {".png", ".tif", ".tiff", ".webp"}
)
MAX_PIXELS = 250_000_000  # the largest phone cameras take 200 million

_PLUGINS = ("Jpeg", "Png", "WebP", "Bmp", "Tiff", "Avif")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_ANIMATED_FORMATS = ("PNG", "WEBP", "AVIF")
_UNSTATED_DURATION_MS = 100  # as browsers play it
_TIFF_SUBFILE_TYPE, _TIFF_THUMBNAIL_OR_MASK = 254, 0b101


class UnknownImageFormatError(InputError):
    """The content does not start with the signature of a supported image format."""


def check_size(path: MediaSource, width_px: int, height_px: int) -> None:
    if width_px * height_px > MAX_PIXELS:
        raise InputError(
            f"{path} is {width_px} x {height_px} pixels, and the limit is "
            f"{MAX_PIXELS // 10**6} million. Scale it down."
        )


def read_image(path: Path) -> np.ndarray:
    """`upright_rgb` of an image file, or of its first frame or page."""
    with ImageFile(path) as file:
        return next(file.timed_frames())[0]


def upright_rgb(image: Image.Image) -> np.ndarray:
    """uint8 RGB [H, W, 3], with white behind anything transparent. `image` is left as it is."""
    image = ImageOps.exif_transpose(image)
    colours = image.info.get("nclx_profile") or {}
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    rgb = np.array(image if image.mode == "RGB" else image.convert("RGB"))
    return tone_map(rgb, colours.get("transfer_characteristics"), colours.get("color_primaries"))


def as_pixels(image: object) -> np.ndarray:
    """uint8 RGB [H, W, 3], from that or from a PIL image."""
    if isinstance(image, Image.Image):
        image = upright_rgb(image)
    if not isinstance(image, np.ndarray):
        raise InputError(
            f"An image must be a PIL image or an array, not {type(image).__name__}. `predict` also "
            "takes a path, bytes or a binary file."
            + (" A frame with its time must be a tuple." if isinstance(image, list) else "")
        )
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise InputError(f"Give uint8 RGB [H, W, 3], not {image.dtype} {image.shape}.")
    return np.ascontiguousarray(image)


class ImageFile:
    """A photo, an animation or a TIFF's pages. Use it in a `with` block, for one pass.

    Args:
        capture_fps: Replaces an animation's own frame durations.

    Attributes:
        moves: Whether it is an animation, and not one or more stills.
        focal_px: See `focal_length_px`.
    """

    damaged_frame_count = 0  # a damaged image is refused

    def __init__(self, path: MediaSource, capture_fps: float | None = None) -> None:
        self.path, self._capture_fps = path, capture_fps
        with ExitStack() as on_error:
            self._file = on_error.enter_context(path.open("rb"))
            with self._explaining():
                self._image = image = self._open(self._file)
                check_size(path, *image.size)
                # A PNG would be decoded whole, in search of EXIF after its pixels.
                has_exif = "exif" in image.info or image.format == "TIFF"
                self.focal_px = focal_length_px(image) if has_exif else None
                self.moves = image.format in _ANIMATED_FORMATS and image.n_frames > 1
                # The further images of a JPEG or HEIC are previews, depth maps and the like.
                self._places = list(range(image.n_frames)) if self.moves else [image.tell()]
                if image.format == "TIFF":
                    self._places += filter(self._is_page, range(1, image.n_frames))
            on_error.pop_all()
        self.frame_count = self.output_frame_count = len(self._places)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def get_notes(self) -> list[str]:
        """Return no notes, since an image is neither retimed by a tag nor read when damaged."""
        return []

    def timed_frames(self) -> Iterator[tuple[np.ndarray, float]]:
        """Each frame as `upright_rgb`, with its time in seconds from the first; 0 for a still."""
        time_ms = 0.0
        for place in self._places:
            with self._explaining():
                self._image.seek(place)
                check_size(self.path, *self._image.size)
                pixels = self._decode()
            yield pixels, time_ms / 1000
            if self.moves and self._capture_fps:
                time_ms += 1000 / self._capture_fps
            elif self.moves:
                time_ms += self._image.info.get("duration") or _UNSTATED_DURATION_MS

    def _open(self, file: IO[bytes]) -> Any:
        """Not by `Image.open`, whose size limit is the whole process's, and below phones'."""
        start = file.read(16)
        file.seek(0)
        for plugin in _PLUGINS:
            importlib.import_module(f"PIL.{plugin}ImagePlugin")
            opener, accepts = Image.OPEN[plugin.upper()]
            if accepts and accepts(start) is True:
                try:
                    return opener(file, "")
                except SyntaxError:  # AVIF and HEIC share some of their first bytes
                    file.seek(0)
        if start[8:12] in _HEIF_BRANDS:
            from pi_heif import HeifImageFile

            return HeifImageFile(file)
        raise UnknownImageFormatError(
            f"{self.path} is damaged, or is not a JPEG, PNG, HEIC, WebP, BMP, TIFF or AVIF image. "
            "Save it as one of those."
        )

    def _is_page(self, place: int) -> bool:
        self._image.seek(place)
        return not self._image.tag_v2.get(_TIFF_SUBFILE_TYPE, 0) & _TIFF_THUMBNAIL_OR_MASK

    def _decode(self) -> np.ndarray:
        if self._image.format != "JPEG" or self._image.mode != "RGB":
            return upright_rgb(self._image)
        # OpenCV fills the array directly, in half the time. It too applies EXIF.
        self._file.seek(0)
        pixels = cv2.imdecode(np.frombuffer(self._file.read(), np.uint8), cv2.IMREAD_COLOR_RGB)
        if pixels is None:
            raise OSError("its pixels do not decode")
        return pixels

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Image.DecompressionBombError as error:
            raise InputError(
                f"{self.path} is too large for its format. Save it as JPEG or PNG."
            ) from error
        # Each of Pillow's decoders has its own way to fail.
        except (
            *(OSError, SyntaxError, ValueError, EOFError, RuntimeError),
            *(LookupError, TypeError, struct.error),
        ) as error:
            reason = " ".join(str(error).split())
            raise InputError(
                f"{self.path} is cut short or damaged: {reason}. Copy it again."
            ) from error
