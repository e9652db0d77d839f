"""From a posed mesh to the surface point that each pixel sees."""

from typing import Any, TypeAlias

from keras import ops

Tensor: TypeAlias = Any

NOTHING = 2**31 - 1
DEPTH_RANGE_M = 3.2  # centred on the pelvis; the longest reach from there is under half of it
HOLE_DEPTH_M = 0.04


def z_buffer(
    points: Tensor, shown: Tensor, pelvis_depth_m: Tensor, size_px: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Finds the nearest point in each pixel.

    Args:
        points: [P, 3, B], as x and y in pixels and depth in m.
        shown: [P, B], false for points to leave out.
        pelvis_depth_m: [B].

    Returns:
        For each pixel [B, size_px, size_px]: whether it sees a point, that point's index, and its
        depth in m behind the pelvis.
    """
    count, _, batch = points.shape
    # Depth goes in the high bits of a key and the point in the low ones, so a minimum finds both.
    points_span = 2 ** (count - 1).bit_length()
    depth_levels = 2**31 // points_span - 1
    depth = ops.clip((points[:, 2] - pelvis_depth_m) / DEPTH_RANGE_M + 0.5, 0, 0.999)
    keys = ops.cast(depth * depth_levels, "int32") * points_span
    keys = keys + ops.arange(count, dtype="int32")[:, None]

    x, y = (ops.cast(ops.floor(ops.clip(points[:, i], -1, size_px)), "int32") for i in (0, 1))
    inside = shown & (x >= 0) & (x < size_px) & (y >= 0) & (y < size_px)
    pixels = (ops.arange(batch, dtype="int32") * size_px + y) * size_px + x
    buffer = ops.scatter_update(
        ops.full((batch * size_px**2,), NOTHING, "int32"),
        ops.reshape(ops.where(inside, pixels, 0), (-1, 1)),
        ops.reshape(ops.where(inside, keys, NOTHING), (-1,)),
        reduction="min",
    )
    buffer = ops.reshape(buffer, (batch, size_px, size_px))

    # A pixel that no near point fell in shows what is behind. Closing the buffer fills it.
    closed = _filter_3x3(_filter_3x3(buffer, ops.minimum), ops.maximum)
    hole_levels = int(HOLE_DEPTH_M / DEPTH_RANGE_M * depth_levels)
    buffer = ops.where(buffer - closed > hole_levels * points_span, closed, buffer)

    seen = buffer != NOTHING
    depth_m = (ops.cast(buffer // points_span, "float32") / depth_levels - 0.5) * DEPTH_RANGE_M
    return seen, ops.where(seen, buffer % points_span, 0), depth_m


def _filter_3x3(image: Tensor, combine: Any) -> Tensor:
    for axis in (1, 2):
        before, after = neighbours(image, axis)
        image = combine(combine(before, after), image)
    return image


def neighbours(images: Tensor, axis: int, distance_px: int = 1) -> tuple[Tensor, Tensor]:
    """`images` moved each way along `axis`. The edge that is uncovered keeps its own pixels."""
    size_px = images.shape[axis]
    first, rest = ops.split(images, [distance_px], axis)
    most, last = ops.split(images, [size_px - distance_px], axis)
    return ops.concatenate([first, most], axis), ops.concatenate([rest, last], axis)
