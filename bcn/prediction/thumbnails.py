"""Comparing video frames by the structure of their thumbnails, which ignores brightness."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

THUMBNAIL_PX, DETAIL_PX, NEIGHBORHOOD_PX = 128, 3, 11
DARK_OFFSET = 16  # added before the logarithm, so that noise in dark pixels is not amplified
CONTRAST_FLOOR = 0.05  # in log brightness: weaker detail is attenuated
NOISE_ENERGY = 0.01  # the mean squared structure of a frame that shows nothing
# Set on the clips of `benchmarks.cuts`. Identical frames have distance 0, and unrelated ones 1.
MIN_SCENE_DISTANCE = 0.6
MIN_OVERLAP_FRACTION = 0.5  # between unrelated frames, the estimated shift can have any length


@dataclass(frozen=True)
class Thumbnail:
    """A frame, reduced to THUMBNAIL_PX on its longer side.

    Attributes:
        gray: uint8 [2 h, 2 w].
        structure: float32 [h, w], band-passed log brightness, divided by the local contrast.
        scale: Pixels of `structure` per pixel of the frame.
    """

    gray: np.ndarray
    structure: np.ndarray
    scale: float
    time_s: float


def make_thumbnail(image: np.ndarray, time_s: float) -> Thumbnail:
    """Return the thumbnail of `image`, uint8 RGB [H, W, 3]."""
    scale = THUMBNAIL_PX / max(image.shape[:2])
    # Sampling and then averaging 2 x 2 pixels costs the same at any resolution.
    size_px = [2 * max(NEIGHBORHOOD_PX, round(scale * side)) for side in image.shape[1::-1]]
    gray = cv2.cvtColor(cv2.resize(image, size_px), cv2.COLOR_RGB2GRAY)
    return Thumbnail(gray, _compute_structure(gray), scale, time_s)


def _compute_structure(gray: np.ndarray) -> np.ndarray:
    gray = cv2.resize(gray, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    brightness = np.log(gray + np.float32(DARK_OFFSET))
    neighborhood = NEIGHBORHOOD_PX, NEIGHBORHOOD_PX
    detail = cv2.blur(brightness, (DETAIL_PX, DETAIL_PX)) - cv2.blur(brightness, neighborhood)
    return detail / np.sqrt(cv2.blur(detail * detail, neighborhood) + CONTRAST_FLOOR**2)


def compare_structures(first: np.ndarray, second: np.ndarray, mask: np.ndarray) -> float:
    """Return the squared difference inside `mask`, relative to that of unrelated structures."""
    energy = sum(cv2.norm(each, cv2.NORM_L2SQR, mask) for each in (first, second))
    noise_energy = 2 * NOISE_ENERGY * max(1, cv2.countNonZero(mask))
    return cv2.norm(first, second, cv2.NORM_L2SQR, mask) / (energy + noise_energy)


def compute_distance(
    first: Thumbnail, second: Thumbnail, mask: np.ndarray, max_pan_speed: float = math.inf
) -> float:
    """Compare two thumbnails of one shape, after a camera shift if that explains the change.

    Args:
        first: The earlier thumbnail.
        second: The later one.
        mask: uint8 [h, w], 1 in the region to compare.
        max_pan_speed: In frame lengths per second. A shift at this speed adds 1 to the distance.

    Returns:
        0 for identical frames, and about 1 for unrelated ones.
    """
    shift_px, _ = cv2.phaseCorrelate(first.structure, second.structure)
    matrix = np.column_stack([np.eye(2), shift_px])
    aligned = _warp_image(first.structure, matrix, second.structure)
    overlap = mask * _warp_image(np.ones_like(mask), matrix, np.zeros_like(mask))
    distance = compare_structures(first.structure, second.structure, mask)
    if overlap.sum() < MIN_OVERLAP_FRACTION * mask.sum():
        return distance
    speed = math.hypot(*shift_px) / THUMBNAIL_PX / (second.time_s - first.time_s)
    aligned_distance = compare_structures(aligned, second.structure, overlap)
    return min(distance, aligned_distance + speed / max_pan_speed)


def register_thumbnails(history: list[Thumbnail], target: Thumbnail) -> list[Thumbnail]:
    """Convert thumbnails to another aspect ratio, aligned with a later frame.

    Args:
        history: Thumbnails of one shape, in order.
        target: The next one, which may show the last of `history` stretched, padded or cropped.

    Returns:
        `history` in the shape of `target`; stretched, if the two are unrelated.
    """
    last = history[-1]
    ratios_xy = np.divide(target.gray.shape, last.gray.shape)[::-1]
    scales = ratios_xy.min(), ratios_xy.max(), target.scale / last.scale
    stretch = np.column_stack([np.diag(ratios_xy), (ratios_xy - 1) / 2])
    matrices = [stretch, *(_estimate_transform(last, target, scale) for scale in scales)]
    distances = [_compare_overlap(last, target, matrix) for matrix in matrices]
    matrix = matrices[np.argmin(distances)] if min(distances) < MIN_SCENE_DISTANCE else stretch
    grays = [(_warp_image(each.gray, matrix, target.gray), each.time_s) for each in history]
    return [Thumbnail(gray, _compute_structure(gray), target.scale, s) for gray, s in grays]


def _estimate_transform(source: Thumbnail, target: Thumbnail, scale: float) -> np.ndarray:
    """Return the affine matrix [2, 3] with `scale` that best aligns the two `gray` images."""
    offset_px = (np.subtract(target.gray.shape, 1) - scale * np.subtract(source.gray.shape, 1)) / 2
    matrix = np.column_stack([scale * np.eye(2), offset_px[::-1]])
    centered = _warp_image(source.gray, matrix, np.zeros_like(target.gray))
    shift_px, _ = cv2.phaseCorrelate(_compute_structure(centered), target.structure)
    matrix[:, 2] += np.multiply(2, shift_px)
    return matrix


def _compare_overlap(source: Thumbnail, target: Thumbnail, matrix: np.ndarray) -> float:
    """Return the distance in the part of `target` that `source` covers under `matrix`."""
    mask = _warp_image(np.ones_like(source.gray), matrix, np.zeros_like(target.gray))[::2, ::2]
    full_area_px = min(mask.size, np.linalg.det(matrix[:, :2]) * source.structure.size)
    if mask.sum() < MIN_OVERLAP_FRACTION * full_area_px:
        return math.inf
    structure = _compute_structure(_warp_image(source.gray, matrix, target.gray))
    return compare_structures(structure, target.structure, mask)


def _warp_image(image: np.ndarray, matrix: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Draw `image`, transformed by the affine `matrix`, over a copy of `background`."""
    size_px = background.shape[::-1]
    return cv2.warpAffine(
        image, matrix, size_px, background.copy(), borderMode=cv2.BORDER_TRANSPARENT
    )
