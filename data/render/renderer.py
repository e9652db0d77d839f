"""The skinned-mesh renderer, for any resolution."""

from collections.abc import Mapping

import keras
import numpy as np
from keras import ops

from bcn.core.errors import InputError
from bcn.data.render import dressing, scenery
from bcn.data.render.body import load_body
from bcn.data.render.looks import Arrays
from bcn.data.render.raster import Tensor, neighbours, z_buffer

POINTS_PER_PIXEL = 3.2
SIZE_RANGE_PX = (32, 1024)


def check_size(size_px: int) -> None:
    if not SIZE_RANGE_PX[0] <= size_px <= SIZE_RANGE_PX[1]:
        raise InputError("Renders are from {} to {} pixels across.".format(*SIZE_RANGE_PX))


class Renderer(keras.Model):
    """Draws a batch of scenes. It is a Keras model so that any backend can compile it.

    A scene is the arrays of `looks` and `scenery`, each with the batch first, and:
        bones: [B, 19, 3, 4], from rest coordinates to camera axes about the pelvis (`Body.pose`).
        pelvis_m: [B, 3], in the camera axes.
        intrinsics: [B, 3], the focal length and the principal point's x and y, in crop sides.

    Args:
        zoom: Above 1, spreads more points, so that close-ups have no holes.
    """

    def __init__(self, size_px: int, zoom: float = 1.0) -> None:
        super().__init__(dtype="float32")
        check_size(size_px)
        self.size_px = size_px
        body = load_body()
        corners, corner_weights = body.surface_points(int(POINTS_PER_PIXEL * (zoom * size_px) ** 2))
        tailoring = body.tailoring()
        nearest = corners[np.arange(len(corners)), corner_weights.argmax(axis=1)]

        def at_points(values: np.ndarray) -> np.ndarray:
            return np.einsum("pc,pcd->pd", corner_weights, values[corners])

        normals = np.hstack([body.normals(smoothing=0), body.normals(smoothing=6)])
        point_table = [at_points(tailoring[:, :3]), tailoring[nearest, 3:], nearest[:, None]]
        # Weights, not constants, because XLA is slow to compile large constants.
        self.vertices_m = self._hold(body.vertices_m)
        self.skin_weights = self._hold(body.skin_weights)
        self.normals = self._hold(normals)
        self.tailoring = self._hold(tailoring)
        self.corners = self._hold(corners)
        self.corner_weights = self._hold(corner_weights)
        self.point_table = self._hold(np.hstack(point_table))
        self.built = True
        self.compile(optimizer=None, jit_compile=True)

    def _hold(self, array: np.ndarray) -> keras.Variable:
        held = self.add_weight(shape=array.shape, initializer="zeros", trainable=False)
        held.assign(array.astype(np.float32))
        return held

    def render(self, scene: Arrays) -> np.ndarray:
        """uint8 RGB [B, size_px, size_px, 3]. Each new batch size is compiled anew."""
        return self.predict_on_batch(
            {name: a if a.dtype == np.uint8 else a.astype(np.float32) for name, a in scene.items()}
        )

    def call(self, scene: Mapping[str, Tensor]) -> Tensor:
        backdrop = ops.transpose(ops.cast(scene["backdrop"], "float32"), (0, 3, 1, 2)) / 255
        texture = ops.roll(backdrop, 1, axis=0)
        images = scenery.paint_shapes(backdrop, scene["shapes"], texture)
        people = self._draw_people(scene, texture)
        shift = scene["bystander_shift"]
        bystanders = scenery.resample(ops.roll(people, 1, axis=0), shift, ops.ones_like(shift))
        for layer in (bystanders, people * scene["person"][:, None, None, None]):
            images = ops.where(layer[:, 3:] > 0.5, layer[:, :3], images)
        images = scenery.paint_shapes(images, scene["occluders"], texture)
        images = ops.round(255 * ops.clip(scenery.photograph(images, scene), 0, 1))
        return ops.transpose(ops.cast(images, "uint8"), (0, 2, 3, 1))

    def _skin(self, scene: Mapping[str, Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Vertices [B, 3, V] in the camera axes, and their sharp and their smooth normals."""
        normals = ops.split(ops.transpose(self.normals)[None], 2, axis=1)
        place = ops.unstack(ops.transpose(self.tailoring)[:, None])
        shapes_m = ops.transpose(self.vertices_m, (0, 2, 1))
        rest_m = shapes_m[0] + ops.einsum("bs,sdv->bdv", scene["build"], shapes_m[1:])
        rest_m = rest_m + dressing.thickness_m(place, scene)[:, None] * normals[1]
        blended = ops.einsum("bkij,vk->bijv", scene["bones"], self.skin_weights)

        def turn(vectors: Tensor) -> Tensor:
            return sum(blended[:, :, axis] * vectors[:, axis, None] for axis in range(3))

        vertices_m = turn(rest_m) + blended[:, :, 3] + scene["pelvis_m"][..., None]
        return vertices_m, [turn(normal) for normal in normals]

    def _draw_people(self, scene: Mapping[str, Tensor], texture: Tensor) -> Tensor:
        """RGB and coverage: [B, 4, size_px, size_px]."""
        batch, size_px = texture.shape[0], self.size_px
        vertices_m, vertex_normals = self._skin(scene)
        focal, centre = scene["intrinsics"][:, :1, None], scene["intrinsics"][:, 1:, None]
        depth_m = vertices_m[:, 2:]
        pixels = size_px * (focal * vertices_m[:, :2] / depth_m + centre)
        # With the batch last, taking a vertex copies one run of memory.
        projected = ops.transpose(ops.concatenate([pixels, depth_m], axis=1), (2, 1, 0))
        corners = ops.cast(self.corners, "int32")
        points = sum(
            self.corner_weights[:, corner, None, None] * ops.take(projected, corners[:, corner], 0)
            for corner in range(3)
        )
        shown = dressing.is_shown(self.point_table[:, 1:2], self.point_table[:, 4:5], scene)
        seen, point, depth_m = z_buffer(points, shown, scene["pelvis_m"][:, 2], size_px)

        point = ops.reshape(point, (batch, -1))
        *place, vertex = (
            ops.take(row, point) for row in ops.unstack(ops.transpose(self.point_table))
        )
        covered = dressing.cover(place, scene)
        sharp, smooth = (self._light(normals, scene) for normals in vertex_normals)
        shade = ops.where(
            (covered.top | covered.bottom | covered.shoes)[:, None],
            _take_each(smooth, vertex),
            _take_each(sharp, vertex),
        )
        column, row = (ops.floor(size_px * ((2.5 * axis) % 1) * 0.999) for axis in place[:2])
        prints = _take_each(ops.reshape(texture, (batch, 3, -1)), row * size_px + column)
        colour = dressing.albedo(place, covered, scene, prints) * shade[:, :1] + shade[:, 1:]
        colour = ops.reshape(colour, (batch, 3, size_px, size_px))
        colour = colour * self._contact_shadow(depth_m)[:, None]
        return ops.concatenate([colour, ops.cast(seen, "float32")[:, None]], axis=1)

    @staticmethod
    def _light(normals: Tensor, scene: Mapping[str, Tensor]) -> Tensor:
        """The diffuse and the specular light [B, 2, V] on normals [B, 3, V]."""
        normals = normals * ops.rsqrt(ops.sum(normals * normals, axis=1, keepdims=True) + 1e-9)
        facing = ops.sum(normals * scene["light"][..., None], axis=1)
        sky = 0.85 - 0.2 * normals[:, 1] - 0.15 * normals[:, 2]
        diffuse = scene["ambient"][:, None] * sky + scene["diffuse"][:, None] * ops.relu(facing)
        halfway = ops.relu(facing - normals[:, 2]) * ops.rsqrt(2.01 - 2 * scene["light"][:, 2:])
        return ops.stack([diffuse, scene["gloss"][:, None] * halfway**16], axis=1)

    def _contact_shadow(self, depth_m: Tensor) -> Tensor:
        """Darkens what lies just behind a nearer limb, which is much of how depth order shows."""
        nearer_by_m = [
            ops.clip(depth_m - neighbour, 0.02, 0.1) - 0.02
            for axis in (1, 2)
            for share in (0.008, 0.02)
            for neighbour in neighbours(depth_m, axis, max(1, round(share * self.size_px)))
        ]
        return 1 - 1.2 * sum(nearer_by_m)


def _take_each(values: Tensor, indices: Tensor) -> Tensor:
    """From values [B, C, M], those at each person's own indices [B, N]: [B, C, N]."""
    batch, channels, count = values.shape
    rows = ops.reshape(ops.transpose(values, (0, 2, 1)), (-1, channels))
    flat = ops.cast(indices, "int32") + count * ops.arange(batch, dtype="int32")[:, None]
    return ops.transpose(ops.take(rows, flat, axis=0), (0, 2, 1))
