"""What surrounds the person: backgrounds, occluders, and what a camera does to a picture.

Images are [B, 3, size, size] in [0, 1]. Positions are shares of the picture.
"""

from collections.abc import Mapping

import numpy as np
from keras import ops

from bcn.data.mixtures import either
from bcn.data.render.looks import Arrays, random_colours
from bcn.data.render.raster import Tensor

BACKGROUND_SHAPES = 24
OCCLUDERS = 2
FAR_AWAY = 99.0  # where a shape or a bystander goes to be out of the picture


def random_shapes(
    rng: np.random.Generator, count: int, shapes: int, half_sizes: tuple[float, float]
) -> np.ndarray:
    """[count, shapes, 12]: centre, two axes over their half-sizes, roundness, RGB, gradient."""
    size = (count, shapes)
    low, high = np.log(half_sizes)
    half_size = np.sort(np.exp(rng.uniform(low, high, size)))[:, ::-1, None]
    stretch = np.exp(rng.normal(0, 0.7, size))[..., None]
    # Rooms and streets are mostly uprights and horizontals.
    angle = np.where(rng.random(size) < 0.6, rng.normal(0, 0.06, size), rng.uniform(0, 3.2, size))
    return np.dstack(
        [
            rng.random((*size, 2)),
            np.dstack([np.cos(angle), np.sin(angle)]) / (half_size * stretch),
            np.dstack([-np.sin(angle), np.cos(angle)]) / (half_size / stretch),
            rng.random(size) < 0.35,
            random_colours(rng, *size),
            rng.normal(0, 0.15, (*size, 2)),
        ]
    )


def plain_scenery(count: int, size_px: int) -> Arrays:
    """A grey backdrop with nothing in front of it, through a perfect camera."""
    nowhere = np.array([FAR_AWAY, FAR_AWAY, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0])
    return {
        "backdrop": np.full((count, size_px, size_px, 3), 128, np.uint8),
        "shapes": np.tile(nowhere, (count, BACKGROUND_SHAPES, 1)),
        "occluders": np.tile(nowhere, (count, OCCLUDERS, 1)),
        "person": np.ones(count),
        "bystander_shift": np.full((count, 2), FAR_AWAY),
        "picture_edges": np.tile([-1.0, -1.0, 2.0, 2.0], (count, 1)),
        "blur_px": np.full((count, 2), 1.3),
        "gain": np.ones((count, 3)),
        "midtones": np.zeros(count),
        "haze": np.zeros(count),
        "noise": np.zeros((count, size_px, size_px), np.float32),
    }


def random_camera_effects(rng: np.random.Generator, count: int, size_px: int) -> Arrays:
    noise = rng.standard_normal((count, size_px, size_px), np.float32)
    blur = either(rng, count, (3, 0.2, 0.6), (1, 0.6, 2.2))
    return {
        "blur_px": 1 + blur[:, None] * rng.uniform(0.7, 1.0, (count, 2)),
        "gain": rng.normal(1, 0.05, (count, 3)) * rng.uniform(0.75, 1.2, (count, 1)),
        "midtones": rng.normal(0.05, 0.25, count),
        "haze": 0.2 * rng.beta(1, 5, count),
        "noise": noise * 0.04 * rng.beta(1, 3, (count, 1, 1)).astype(np.float32),
    }


def _grid(size_px: int) -> tuple[Tensor, Tensor]:
    centres = (ops.arange(size_px, dtype="float32") + 0.5) / size_px
    return centres[None, None, None, :], centres[None, None, :, None]


def paint_shapes(images: Tensor, shapes: Tensor, texture: Tensor) -> Tensor:
    """Paints boxes and ellipses from `random_shapes` in order, mottled by the images `texture`."""
    x, y = _grid(images.shape[-1])
    for index in range(shapes.shape[1]):
        shape = ops.split(shapes[:, index, :, None, None], [1, 2, 3, 4, 5, 6, 7, 10, 11], axis=1)
        centre_x, centre_y, ux, uy, vx, vy, is_round, colour, u_shade, v_shade = shape
        u = (x - centre_x) * ux + (y - centre_y) * uy
        v = (x - centre_x) * vx + (y - centre_y) * vy
        inside = ops.where(is_round > 0, u * u + v * v, ops.maximum(u * u, v * v)) < 1
        shade = 0.75 + u_shade * u + v_shade * v + 0.5 * texture
        images = ops.where(inside, colour * shade, images)
    return images


def resample(images: Tensor, shift: Tensor, blur_px: Tensor) -> Tensor:
    """Moves and blurs images [B, C, size, size], each by its own x and y [B, 2]; zeros come in.

    As two matrix products. XLA would compute the pixels again for each neighbour that read them.
    """
    size_px = images.shape[-1]
    pixels = ops.arange(size_px, dtype="float32")
    offsets = pixels[:, None] - pixels - ops.round(shift * size_px)[..., None, None]
    weights = ops.square(ops.relu(1 - ops.square(offsets / blur_px[..., None, None])))
    weights = weights / ops.maximum(ops.sum(weights, axis=-1, keepdims=True), 1)
    images = ops.einsum("bcyx,bux->bcyu", images, weights[:, 0])
    return ops.einsum("bcyx,bvy->bcvx", images, weights[:, 1])


def photograph(images: Tensor, scene: Mapping[str, Tensor]) -> Tensor:
    """Blur, exposure and noise; and black where the crop passes the edge of the picture."""
    midtones, haze = (scene[name][:, None, None, None] for name in ("midtones", "haze"))
    images = resample(images, 0 * scene["blur_px"], scene["blur_px"])
    images = ops.clip(images * scene["gain"][..., None, None], 0, 1)
    images = images + midtones * images * (1 - images)
    images = images + haze * (0.6 - images) + scene["noise"][:, None]
    x, y = _grid(images.shape[-1])
    left, top, right, bottom = ops.split(scene["picture_edges"][..., None, None], 4, axis=1)
    return ops.where((x > left) & (x < right) & (y > top) & (y < bottom), images, 0.0)
