"""Batches of crops of people, with the labels that `LiftedNetwork.compute_losses` takes.

Geometry is computed for the whole batch at once, so that a crop costs little more than its pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from bcn.body import crop
from bcn.body.skeleton import JOINT_COUNT, KEYPOINTS
from bcn.body.turns import turn_matrix, turns_to_upright
from bcn.data import fresh_crops
from bcn.data.framing import NO_EDGES, random_framing
from release import degradation
from release.shards import RENDER_PX

Batch = dict[str, np.ndarray]

FACE_INDICES = KEYPOINTS.indices("eye", "ear")
FACE_WEIGHT = 0.4  # four easy keypoints should not take capacity from the limbs
HIDDEN_FACE_FRACTION = 0.22
OCCLUDER_MARGIN = 0.02  # a keypoint this near an occluder's edge may or may not be hidden
CENTRED_MARGIN = 1.17


@dataclass(frozen=True)
class Framing:
    """How N images become crops.

    Attributes:
        rotation: [N, 3, 3], from the image's camera axes to the crop's. It may mirror.
        window_px: [N, 3], the crop's x, y and side in the rotated image.
        cut_px: [N, 4], bounds in the rotated image outside which the crop is black.
    """

    rotation: np.ndarray
    window_px: np.ndarray
    cut_px: np.ndarray

    @property
    def to_crop(self) -> np.ndarray:
        """[N, 2, 3], the affine map from pixels to fractions of the crop."""
        affine = np.dstack([self.rotation[:, :2, :2], -self.window_px[:, :2]])
        return affine / self.window_px[:, 2, None, None]

    def mirror_keypoints(self, values: np.ndarray) -> np.ndarray:
        """Swaps left and right in `values` [N, 27, ...], for the crops that are mirrored."""
        is_mirrored = np.linalg.det(self.rotation).reshape(-1, *[1] * (values.ndim - 1)) < 0
        return np.where(is_mirrored, values[:, KEYPOINTS.mirror], values)


def apply_affine(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Maps `points` [N, P, 2] by `affine` [N, 2, 3]."""
    return points @ affine[..., :2].mT + affine[:, None, :, 2]


def _get_joints_in_image_px(people: np.ndarray) -> np.ndarray:
    is_inside = people["in_image"][:, :JOINT_COUNT, None] > 0.5
    return np.where(is_inside, people["points_px"][:, :JOINT_COUNT].astype(float), np.nan)


def _get_corners(bounds_xyxy: np.ndarray) -> np.ndarray:
    return bounds_xyxy[:, [[0, 1], [2, 1], [2, 3], [0, 3]]].astype(float)


def _get_outlines_px(people: np.ndarray) -> np.ndarray:
    """[N, points, 2] that cover each person, or the corners of an image that has no labels."""
    box_sides_px = np.array(list(map(fresh_crops.box_sides, people["box_xywh_px"])))
    bones_px = crop.along_bones(people["points_px"][:, :JOINT_COUNT].astype(float))
    outlines_px = np.hstack([bones_px, box_sides_px])
    outlines_px[~crop.within(outlines_px, people["bounds_xyxy_px"])] = np.nan
    is_unlabelled = np.isnan(outlines_px).all(axis=(1, 2))
    outlines_px[is_unlabelled, :4] = _get_corners(people["bounds_xyxy_px"][is_unlabelled])
    return outlines_px


def frame_centred(people: np.ndarray, mirrored: bool = False) -> Framing:
    """Frames each person upright and centred, or the whole of an image that has no labels."""
    turns = map(turns_to_upright, _get_joints_in_image_px(people))
    rotation = np.array([turn_matrix(count, mirrored) for count in turns])
    boxes = crop.box_within(_get_outlines_px(people) @ rotation[:, :2, :2].mT, NO_EDGES)
    margins = np.where(np.isnan(people["points_px"]).all(axis=(1, 2)), 1, CENTRED_MARGIN)
    boxes[:, 2:] = boxes[:, 2:].clip(16)
    return Framing(rotation, crop.window_around(boxes, margins[:, None]), NO_EDGES[None])


def frame_randomly(people: np.ndarray, rng: np.random.Generator) -> Framing:
    """Frames photographs at random. Renders keep their camera's aim, as their 3D pose assumes."""
    count, is_rendered = len(people), np.isfinite(people["pose_3d_mm"][:, 0, 0])
    joints_px = _get_joints_in_image_px(people)
    turns = np.array(list(map(turns_to_upright, joints_px)), float)
    turns = np.where(
        rng.random(count) < fresh_crops.UPRIGHT_SHARE, turns, rng.integers(4, size=count)
    )
    turns += ~is_rendered * (rng.random(count) < 0.55) * rng.normal(0, 0.2, count)
    rotation = np.array(list(map(turn_matrix, turns, rng.random(count) < 0.5)))

    outlines_px = _get_outlines_px(people)
    is_empty = ~people["person"] & ~is_rendered
    centres_px = people["bounds_xyxy_px"][:, None, 2:] * rng.uniform(0.25, 0.75, (count, 1, 2))
    shrunk_px = centres_px + rng.uniform(0.15, 0.9, (count, 1, 2)) * (outlines_px - centres_px)
    outlines_px[is_empty] = shrunk_px[is_empty]
    cutting = 0.8 * np.isfinite(joints_px[..., :1]).mean(axis=1) ** 2
    min_sides_px = np.full(count, fresh_crops.LEAST_SOURCE_PX)
    planar = rotation[:, :2, :2]
    window_px, cut_px = random_framing(
        outlines_px @ planar.mT, NO_EDGES, rng, min_sides_px, cutting
    )
    return _keep_render_windows(Framing(rotation, window_px, cut_px), is_rendered, rng)


def _keep_render_windows(
    framing: Framing, is_rendered: np.ndarray, rng: np.random.Generator
) -> Framing:
    count = len(is_rendered)
    sides_px = RENDER_PX * rng.uniform(0.93, 1, (count, 1))
    centres_px = RENDER_PX / 2 + (RENDER_PX - sides_px) * rng.uniform(-0.5, 0.5, (count, 2))
    corners_px = (framing.rotation[:, :2, :2] @ centres_px[..., None])[..., 0] - sides_px / 2
    window_px = np.where(is_rendered[:, None], np.hstack([corners_px, sides_px]), framing.window_px)
    return Framing(
        framing.rotation, window_px, np.where(is_rendered[:, None], NO_EDGES, framing.cut_px)
    )


def warp_image(image: np.ndarray, to_crop: np.ndarray, size_px: int) -> np.ndarray:
    """Returns the crop [size_px, size_px, 3] under the affine map `to_crop` [2, 3]."""
    matrix = size_px * to_crop
    if np.hypot(*matrix[0, :2]) < 0.5:  # as `crop.crop` averages blocks, against aliasing
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        matrix[:, :2] *= 2
    matrix[:, 2] += (matrix[:, 0] + matrix[:, 1] - 1) / 2  # OpenCV's integers are pixel centres
    return cv2.warpAffine(image, matrix, (size_px, size_px))


def crop_people(
    images: Sequence[np.ndarray],
    people: np.ndarray,
    framing: Framing,
    size_px: int,
    rng: np.random.Generator | None = None,
) -> Batch:
    """Returns the crops and their labels. With `rng`, they are also occluded and degraded."""
    count, to_crop = len(people), framing.to_crop
    pose_2d = apply_affine(to_crop, people["points_px"].astype(float))
    cuts = (
        crop.to_crop(framing.cut_px.reshape(-1, 2, 2), framing.window_px).reshape(-1, 4).clip(0, 1)
    )
    crops = np.array(list(map(warp_image, images, to_crop, [size_px] * count)))
    occluders = np.tile(degradation.NO_OCCLUDER, (count, 1))
    has_hidden_face = np.zeros(count, bool)
    if rng:
        occluders = degradation.sample_occluders(pose_2d, rng)
        has_hidden_face = rng.random(count) < HIDDEN_FACE_FRACTION
        corners_px = size_px * apply_affine(to_crop, _get_corners(people["bounds_xyxy_px"])) - 0.5
        for index, image in enumerate(crops):
            degradation.paint_occluder(image, occluders[index], images[index - 1], rng)
            if has_hidden_face[index]:
                fresh_crops.hide_face(image, size_px * pose_2d[index, :JOINT_COUNT], rng)
            # Padding stays black, as it is in prediction.
            mask = np.zeros((size_px, size_px), np.uint8)
            cv2.fillConvexPoly(mask, np.rint(corners_px[index]).astype(np.int32), 1)
            left, top, right, bottom = np.rint(size_px * cuts[index]).astype(int)
            mask[:top] = mask[bottom:] = mask[:, :left] = mask[:, right:] = 0
            image[:] = cv2.copyTo(degradation.degrade_image(image, rng), mask)

    in_image, has_position = people["in_image"].astype(float), np.isfinite(pose_2d[..., 0])
    in_view = np.nan_to_num(in_image) * crop.within(pose_2d, cuts)
    knows_view = np.isfinite(in_image) & (has_position | (in_image < 0.5))
    inset = OCCLUDER_MARGIN * np.array([1, 1, -1, -1])
    unoccluded = people["unoccluded"].astype(float)
    unoccluded[crop.within(pose_2d, occluders - inset)] = np.nan
    unoccluded[crop.within(pose_2d, occluders + inset) | (knows_view & (in_view < 0.5))] = 0
    # Where only the hidden keypoints would be known, they would bias the output.
    unoccluded[np.isnan(people["unoccluded"])] = np.nan
    unoccluded[np.ix_(has_hidden_face, [KEYPOINTS.index("nose"), *FACE_INDICES])] = np.nan
    weight_2d = people["weight_2d"].astype(float)
    weight_2d[:, FACE_INDICES] *= FACE_WEIGHT
    depth = people["depth_px"] / framing.window_px[:, 2:]
    pose_3d_mm = people["pose_3d_mm"].astype(float) @ framing.rotation.mT
    by_keypoint = {
        "pose_2d": pose_2d.clip(-4, 5),
        "has_position": has_position,
        "weight_2d": weight_2d,
        "in_view": in_view,
        "knows_view": knows_view,
        "unoccluded": unoccluded,
        "occlusion_weight": np.isfinite(unoccluded) * people["person"][:, None],
        "depth": depth,
        "depth_weight": np.isfinite(depth) * people["depth_weight"][:, None],
        "pose_3d_mm": pose_3d_mm,
        "has_3d": np.isfinite(pose_3d_mm[..., 0]),
    }
    labels = {name: framing.mirror_keypoints(values) for name, values in by_keypoint.items()}
    labels["person"] = people["person"]
    return {"images": crops} | {n: np.nan_to_num(np.float32(v)) for n, v in labels.items()}


def select_patches(batch: Batch, grid: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Returns int32 [N, count], the patches near each person's keypoints or 17 joints."""
    weights = batch["has_position"].copy()
    weights[rng.random(len(weights)) < 0.3, JOINT_COUNT:] = 0
    # An empty scene borrows a skeleton, or the choice of patches would show that it is empty.
    indices = np.where(weights.any(axis=1), np.arange(len(weights)), weights.sum(axis=1).argmax())
    skeletons = {"pose_2d": batch["pose_2d"][indices], "weight_2d": weights[indices]}
    return fresh_crops.patches_near_people(skeletons, grid, count, rng)
