"""What real video does to a crop: occlusion, blur, darkness, noise and compression."""

import functools

import cv2
import numpy as np

from bcn.data.fresh_crops import recolour

NO_OCCLUDER = np.array([2.0, 2.0, 2.0, 2.0])
_MAX_SIZE_PX = 1024


def sample_occluders(pose_2d: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns one rectangle [N, 4] for each pose [N, points, 2], as fractions of the crop.

    Most lie outside the crop. The others cover a keypoint, or the legs, as furniture does.
    """
    count = len(pose_2d)
    keypoints = pose_2d[np.arange(count), rng.integers(pose_2d.shape[1], size=count)]
    centres = np.where(np.isfinite(keypoints), keypoints, 0.5) + rng.normal(0, 0.05, (count, 2))
    half_sizes = rng.uniform(0.03, 0.16, (count, 2))
    furniture = rng.uniform([-0.3, 0.5, 0.65, 0.95], [0.35, 0.85, 1.3, 1.2], (count, 4))
    kinds = rng.random((count, 1))
    patches = np.hstack([centres - half_sizes, centres + half_sizes])
    return np.select([kinds < 0.25, kinds < 0.3], [patches, furniture], NO_OCCLUDER)


def paint_occluder(
    image: np.ndarray, bounds_xyxy: np.ndarray, texture: np.ndarray, rng: np.random.Generator
) -> None:
    """Covers `bounds_xyxy`, in fractions of `image`, with one colour or a corner of `texture`."""
    left, top, right, bottom = np.rint(len(image) * bounds_xyxy.clip(0, 1)).astype(int)
    region = image[top:bottom, left:right]
    if region.size:
        corner = texture[: 1 + len(texture) // 3]
        is_plain = rng.random() < 0.25
        region[:] = corner[0, 0] if is_plain else cv2.resize(corner, region.shape[1::-1])


@functools.cache
def _get_noise() -> np.ndarray:
    shape = (2 * _MAX_SIZE_PX, 2 * _MAX_SIZE_PX, 3)
    return np.random.default_rng(0).normal(128, 32, shape).clip(0, 255).astype(np.uint8)


def _blur_motion(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    radius_px = max(1, round(len(image) * rng.uniform(0.004, 0.022)))
    angle = rng.normal(0, 0.8)
    end = np.rint(radius_px * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    kernel = np.zeros((2 * radius_px + 1,) * 2, np.float32)
    cv2.line(kernel, (radius_px - end).tolist(), (radius_px + end).tolist(), 1.0)
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def degrade_image(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns a uint8 RGB image, up to 1024 pixels across, as a worse camera might record it."""
    (height_px, width_px), (blur, shrink, swap, dark, noise, compress) = (
        image.shape[:2],
        rng.random(6),
    )
    if blur < 0.09:
        image = _blur_motion(image, rng)
    if shrink < 0.08:
        scale = rng.uniform(0.3, 0.7)
        image = cv2.resize(cv2.resize(image, None, fx=scale, fy=scale), (width_px, height_px))
    if swap < 0.08:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    levels = np.linspace(0, 1, 256) ** rng.lognormal(0, 0.2)
    levels += 0.3 * rng.random() ** 4 * (0.6 - levels)
    levels *= np.exp(rng.uniform(np.log(0.06), np.log(0.6))) if dark < 0.055 else 1
    image = cv2.LUT(recolour(image, rng), np.rint(255 * levels).astype(np.uint8))
    if noise < 0.2 or dark < 0.03:
        top, left = rng.integers(_MAX_SIZE_PX, size=2)
        gain = rng.uniform(0.02, 0.12 if dark < 0.055 else 0.3)
        grain = _get_noise()[top : top + height_px, left : left + width_px]
        image = cv2.addWeighted(image, 1, grain, gain, -128 * gain)
    if compress < 0.04 or 0.02 < dark < 0.04:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(20, 70))]
        image = cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR)
    return image
