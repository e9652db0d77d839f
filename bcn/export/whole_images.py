"""What `bcn predict` does with a still, as a TensorFlow graph, for the SavedModel.

A graph cannot call `bcn.prediction`, so this restates its steps. The constants are shared, and a
test holds the two together.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from bcn.body import crop, turns
from bcn.body.skeleton import JOINT_COUNT, SKELETON
from bcn.export import graph_views as views
from bcn.export.outputs import Outputs, input_signature
from bcn.prediction import detection, estimation, sighting
from bcn.prediction.boxes import MAX_PEOPLE
from bcn.prediction.calibration import Calibration
from bcn.prediction.model import GRID

MOTIONS = np.array([turns.turn_matrix(count).round() for count in range(4)], np.float32)
MIRROR = turns.turn_matrix(0, mirrored=True).astype(np.float32)
POINTS = {"pose_3d_mm": [JOINT_COUNT, 3], "pose_2d_px": [JOINT_COUNT, 2]}
BY_JOINT = POINTS | {name: [JOINT_COUNT] for name in ("variance_mm2", "in_view", "miss_px")}
SIGHTING = {name: tf.TensorSpec(shape) for name, shape in BY_JOINT.items()} | {
    "score": tf.TensorSpec([]),
    "window": tf.TensorSpec([3]),
    "turns": tf.TensorSpec([], tf.int32),
    "kept": tf.TensorSpec([GRID**2], tf.bool),
}
POSES = {
    name: tf.RaggedTensorSpec([None, *shape], ragged_rank=0)
    for name, shape in (POINTS | {"radius_mm": [JOINT_COUNT], "score": []}).items()
}


class WholeImages:
    """`engine` is `outputs.frozen_function` of a network with a detector."""

    def __init__(
        self, engine: Callable[..., Outputs], size_px: int, calibration: Calibration
    ) -> None:
        self._size_px, self._calibration = size_px, calibration
        signature = input_signature(size_px, 1, with_patches=True)
        self._engine = tf.function(engine, signature, autograph=False)

    def __call__(self, images: tf.Tensor) -> Outputs:
        """From uint8 [N, H, W, 3] to a row for each person, with the number of their "image"."""
        people = tf.map_fn(self._everyone, images, fn_output_signature=POSES)
        rows = {name: values.flat_values for name, values in people.items()}
        return rows | {"image": tf.cast(people["score"].value_rowids(), tf.int32)}

    def _everyone(self, image: tf.Tensor) -> Outputs:
        size_px, boxes = _size_px(image), self._detect(image)
        seen = tf.map_fn(lambda box: self._confirm(image, box), boxes, fn_output_signature=SIGHTING)
        limits = MAX_PEOPLE, sighting.SAME_PERSON_SHARE, sighting.FOUND_PROBABILITY
        kept = tf.image.non_max_suppression_overlaps(_sameness(seen), seen["score"], *limits)
        _, extent_px = views.extent(tf.clip_by_value(seen["pose_2d_px"], 0, size_px))
        order = tf.argsort(tf.gather(-seen["score"] * tf.norm(extent_px, axis=1), kept))
        seen = {name: tf.gather(rows, tf.gather(kept, order)) for name, rows in seen.items()}
        seen = tf.map_fn(lambda one: _merged(one, self._look(image, one, mirrored=True)), seen)

        low_px, extent_px = views.extent(tf.clip_by_value(seen["pose_2d_px"], 0, size_px))
        x, y = tf.unstack((low_px + (extent_px - size_px) / 2) / tf.norm(size_px), 2, axis=1)
        one, zero = tf.ones_like(x), tf.zeros_like(x)
        axes = tf.transpose([[one, zero, -x], [-x * y, 1 + x * x, -y], [x, y, one]], (2, 0, 1))
        return {
            "pose_3d_mm": seen["pose_3d_mm"] @ tf.math.l2_normalize(axes, axis=2),
            "pose_2d_px": seen["pose_2d_px"],
            "radius_mm": self._calibration.radii_mm(tf.sqrt(seen["variance_mm2"] / 3)),
            "score": seen["score"],
        }

    def _detect(self, image: tf.Tensor) -> tf.Tensor:
        """[people, 5]: left, top, right, bottom and score."""

        def in_tile(tile: tf.Tensor) -> tf.Tensor:
            outputs = self._engine(views.pixels(image, tile, self._size_px), tf.range(GRID**2))
            shares = outputs["people"][0, :, :4] / self._size_px
            is_inner = tf.concat([tile[:2], size_px - tile[:2] - tile[2]], axis=0) > 1
            is_cut = tf.concat([shares[:, :2], 1 - shares[:, 2:]], axis=1) < detection.CUT_MARGIN
            boxes = shares * tile[2] + tf.tile(tile[:2], [2])
            boxes = tf.clip_by_value(boxes, 0, tf.tile(size_px, [2]))
            is_small = tf.reduce_max(boxes[:, 2:] - boxes[:, :2], axis=1) < least_px
            is_left = is_small | tf.reduce_any(is_inner & is_cut, axis=1)
            scores = tf.where(is_left, 0.0, outputs["people"][0, :, 4])
            return tf.concat([boxes, scores[:, None]], axis=1)

        size_px = _size_px(image)
        least_px = tf.reduce_max(detection.LEAST_PICTURE_SHARE * size_px)
        least_px = tf.minimum(least_px, detection.LEAST_PX)
        scored = tf.reshape(tf.map_fn(in_tile, views.tiles(size_px)), (-1, 5))
        limits = 2 * MAX_PEOPLE, detection.SAME_BOX_IOU, detection.LEAST_SCORE
        return tf.gather(scored, tf.image.non_max_suppression(scored[:, :4], scored[:, 4], *limits))

    def _confirm(self, image: tf.Tensor, scored_box: tf.Tensor) -> Outputs:
        corners_px = tf.reshape(scored_box[:4], (2, 2))
        window = views.window_around(corners_px, estimation.DETECTED_MARGIN)
        kept = views.patches_inside(window, corners_px, estimation.BOX_REACH)
        glance = self._look(image, {"window": window, "turns": tf.constant(0), "kept": kept})
        turned = glance | {"turns": _next_turns(glance)}
        first = tf.cond(turned["turns"] > 0, lambda: self._look(image, turned), lambda: glance)

        inside_px = tf.clip_by_value(first["pose_2d_px"], 0, _size_px(image))
        window = views.window_around(inside_px, crop.MARGIN)
        kept = views.patches_near(window, first["pose_2d_px"], estimation.CLOSER_REACH_PATCHES)
        closer = {"window": window, "turns": _next_turns(first), "kept": kept}
        is_hopeful = first["score"] > estimation.HOPELESS_PROBABILITY
        seen = tf.cond(is_hopeful, lambda: _merged(self._look(image, closer), first), lambda: first)
        odds = scored_box[4] ** estimation.SCORE_POWER * seen["score"]
        return seen | {"score": odds / (odds + 1 - seen["score"])}

    def _look(self, image: tf.Tensor, view: Outputs, mirrored: bool = False) -> Outputs:
        """A `SIGHTING`, in the image's pixels and axes."""

        def turned(grid: tf.Tensor) -> tf.Tensor:
            rotated = tf.ensure_shape(tf.image.rot90(grid, view["turns"]), grid.shape)
            return rotated[:, :, ::-1] if mirrored else rotated

        window, motion = view["window"], tf.gather(MOTIONS, view["turns"])
        patches = tf.where(tf.reshape(turned(tf.reshape(view["kept"], (1, GRID, GRID, 1))), [-1]))
        pixels = turned(views.pixels(image, window, self._size_px))
        outputs = {
            k: v[0] for k, v in self._engine(pixels, tf.cast(patches[:, 0], tf.int32)).items()
        }
        motion = MIRROR @ motion if mirrored else motion
        shares = (outputs["pose_2d_px"] / self._size_px - 0.5) @ motion[:2, :2] + 0.5
        seen = {
            "pose_2d_px": shares * window[2] + window[:2],
            "pose_3d_mm": outputs["pose_3d_mm"] @ motion,
            "variance_mm2": tf.linalg.trace(outputs["raw_covariance_mm2"]),
            "in_view": outputs["in_view"],
            "miss_px": outputs["miss_2d_px"] * window[2] / self._size_px,
        }
        order = SKELETON.mirror if mirrored else list(range(JOINT_COUNT))
        seen = {name: tf.gather(values, order) for name, values in seen.items()}
        return view | seen | {"score": outputs["person_probability"]}


def _size_px(image: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.shape(image)[1::-1], tf.float32)


def _next_turns(seen: Outputs) -> tf.Tensor:
    in_crop = tf.matmul(
        seen["pose_2d_px"], tf.gather(MOTIONS[:, :2, :2], seen["turns"]), False, True
    )
    return (seen["turns"] + views.turns_to_upright(in_crop, seen["in_view"])) % 4


def _merged(seen: Outputs, other: Outputs) -> Outputs:
    """As `Sighting.merged`."""
    mean = {name: (seen[name] + other[name]) / 2 for name in BY_JOINT}
    share = 1 / (1 + (other["miss_px"] / seen["miss_px"]) ** sighting.SURER_POWER)[:, None]
    mean["pose_2d_px"] = share * other["pose_2d_px"] + (1 - share) * seen["pose_2d_px"]
    mean["variance_mm2"] += tf.reduce_sum(
        tf.square(mean["pose_3d_mm"] - seen["pose_3d_mm"]), axis=1
    )
    return seen | mean


def _sameness(seen: Outputs) -> tf.Tensor:
    """[people, people], as in `Sighting.is_same_person`."""
    sides_px = seen["window"][:, 2:]
    reach_px = sighting.SAME_JOINT * tf.maximum(sides_px[:, None], sides_px)
    gaps = tf.norm(seen["pose_2d_px"][:, None] - seen["pose_2d_px"], axis=-1) / reach_px
    weights = tf.minimum(seen["in_view"][:, None], seen["in_view"]) + 0.01
    return tf.reduce_sum(weights * tf.exp(-gaps * gaps / 2), 2) / tf.reduce_sum(weights, 2)
