"""Built-in images: seven-segment digits, drawn shakily on noise."""

import cv2
import numpy as np

from bcn.data.systems.image_sets import ImageSet, LabelledImages

SIZE_PX = 28

# Each digit is one stroke through the corners 0 1 / 2 3 / 4 5 of a display.
_STROKES = (
    "01540",
    "15",
    "013245",
    "0132354",
    "02315",
    "102354",
    "104532",
    "015",
    "3201542",
    "320154",
)
_CORNERS = np.array([(x, y) for y in (-8.0, 0.0, 8.0) for x in (-4.5, 4.5)])
_SUBPIXEL_BITS = 4


def _draw(digit: int, rng: np.random.Generator) -> np.ndarray:
    corners = (_CORNERS + rng.normal(0, 0.9, (6, 2))) @ (np.eye(2) + rng.normal(0, 0.12, (2, 2)))
    stroke = corners[list(map(int, _STROKES[digit]))] + rng.normal(SIZE_PX / 2, 1.5, 2)
    image = rng.integers(0, 90, (SIZE_PX, SIZE_PX, 1), np.uint8)
    ink, thickness = int(rng.integers(140, 256)), int(rng.integers(1, 3))
    fixed_point = np.round(stroke * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(image, [fixed_point], False, (ink,), thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    return image


def drawn_digits() -> ImageSet:
    rng = np.random.default_rng(0)
    splits = [
        LabelledImages(np.stack([_draw(digit, rng) for digit in labels.tolist()]), labels)
        for labels in (np.arange(count) % 10 for count in (3000, 500, 1000))
    ]
    return ImageSet("drawn-digits", tuple("0123456789"), *splits)
