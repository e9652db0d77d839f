"""Checks on a clip's labels, made before any of its pixels are read."""

from dataclasses import dataclass

import numpy as np

from bcn.body.crop import grown, to_crop, window_around, within
from bcn.body.geometry import bone_lengths
from bcn.core.errors import InputError
from bcn.data.prepare import anatomy
from bcn.data.readers.joints import placeholders
from bcn.data.readers.source import Clip
from bcn.data.store import blank_labels

WINDOW_RANGE_PX = (8, 1e6)
# Reprojection errors as a share of the crop.
DOUBTFUL_REPROJECTION = 0.04
_MAX_REPROJECTION = 0.15
# A clip's medians are free of noise, so their limits are closer than a single frame's.
_LIMB_RANGE_MM = (80, 700)
_MAX_LEFT_TO_RIGHT = 1.6
# Published results include the studio's rare glitches, so only more than these are a wrong order.
_GLITCH_SHARE = 0.05
_FEWEST_TO_JUDGE_A_CLIP = 10
_MAX_WINDOW_TO_FRAME = 2

# Fractions of the longer side of a person's box.
_BOX_MARGIN, _MIN_JOINT_EXTENT = 0.1, 0.05
_WIDE_BOX_MARGIN = 0.5  # for fewer joints, such as the hidden shoulders beside a boxed head
_MIN_JOINTS_FOR_EXTENT = 4

BOX_REMEDY = (
    "Check that keypoints and boxes have one unit (not 0 to 1 or per cent beside pixels), and that "
    "a box is x, y, width and height."
)
_ORDER_REMEDY = "Check the joint order, and that x points right, y down and z away."
_REPROJECTION_REMEDY = "Check the joint order, the calibration, and that x points right and y down."


@dataclass(frozen=True)
class Fault:
    """The `rows` (bool [N]) whose labels `what`, such as "are a mirror image of a body"."""

    rows: np.ndarray
    what: str
    remedy: str


@dataclass(frozen=True)
class Measures:
    """Medians over a clip: `bones_mm` [16], and its reprojection error, if it has one."""

    bones_mm: np.ndarray
    reprojection_px: float | None
    reprojection_share: float | None


@np.errstate(all="ignore")
def label_rows(clip: Clip) -> np.ndarray:
    """The clip's `LABEL` rows [N]. The windows of `Clip.photos` move once their sizes are known."""
    rows = blank_labels(len(clip.frames))
    rows["frame"], rows["training"] = clip.frames, clip.training
    low, high = np.fmin.reduce(clip.pose_2d_px, axis=1), np.fmax.reduce(clip.pose_2d_px, axis=1)
    rows["window_px"] = window_around(np.hstack([low, high - low]))
    rows["pose_2d"] = to_crop(clip.pose_2d_px, rows["window_px"])
    rows["has_2d"] = np.isfinite(clip.pose_2d_px).all(axis=-1)
    given = {name: getattr(clip, name) for name in ("pose_camera_mm", "pose_body_mm")}
    finite = [np.isfinite(poses).all(axis=-1) for poses in given.values() if poses is not None]
    rows["has_3d"] = np.all(finite, axis=0) if finite else False
    for name, poses_mm in given.items():
        rows[name] = np.nan if poses_mm is None else poses_mm
        rows[name][~rows["has_3d"]] = np.nan
    return rows


@np.errstate(all="ignore")
def find_faults(clip: Clip, rows: np.ndarray) -> list[Fault]:
    """What makes rows unusable. Each row is under the first fault that it has."""
    poses_mm, side_px = _poses_mm(clip, rows), rows["window_px"][:, 2]
    if clip.photos:
        missing = ~rows["has_2d"].any(axis=1)
    else:
        missing = ~(rows["has_2d"] & rows["has_3d"] & ~placeholders(clip.pose_2d_px)).all(axis=1)
        missing |= (side_px < WINDOW_RANGE_PX[0]) | (
            side_px > _MAX_WINDOW_TO_FRAME * np.max([*clip.image_sizes])
        )
    missing |= (poses_mm == 0).all(axis=(1, 2))  # as some tools write a lost frame
    halved = (np.isfinite(clip.pose_2d_px).sum(axis=-1) == 1).any(axis=1)
    impossible = anatomy.out_of_proportion(poses_mm)
    faults = [
        Fault(missing, "are missing, NaN, placeholders or all at one point", ""),
        Fault(halved, "give half of a joint's position", "Fill it in, or leave it all blank."),
        Fault(find_box_mismatches(clip), "do not fit their box", BOX_REMEDY),
        Fault(
            impossible,
            "have bones of impossible lengths",
            "Check the unit and the joint order, and leave unknown joints blank.",
        ),
    ]
    judged = ~missing & ~impossible & rows["has_3d"].any(axis=1)
    for what, wrong in anatomy.misordered(poses_mm).items():
        share = (wrong & judged).sum() / max(judged.sum(), 1)
        if share > 0.5:  # the others are in the same order, in poses that hide it
            faults.append(Fault(judged, what, _ORDER_REMEDY))
        elif clip.photos or share > _GLITCH_SHARE:
            faults.append(Fault(wrong, what, _ORDER_REMEDY))
    # In a picture a twisted body may look so too, and only most of them doing so tells.
    crossed = anatomy.crossed_torsos(clip.pose_2d_px)
    if len(crossed) >= _FEWEST_TO_JUDGE_A_CLIP and crossed.mean() > 0.8:
        faults.append(Fault(~missing, "have the left leg on the right", _ORDER_REMEDY))
    if clip.reprojection_px is not None:
        astray = clip.reprojection_px > _MAX_REPROJECTION * side_px
        if (astray & judged).sum() > judged.sum() / 2:
            astray = judged
        faults.append(Fault(astray, "have 3D joints far from their 2D ones", _REPROJECTION_REMEDY))
    first = np.argmax([*(fault.rows for fault in faults), np.ones(len(rows), bool)], axis=0)
    return [
        Fault(first == number, fault.what, fault.remedy)
        for number, fault in enumerate(faults)
        if number in first
    ]


def is_valid_box(boxes_xywh: np.ndarray) -> np.ndarray:
    """Return bool [...] for boxes [..., 4]: false where one is NaN or empty, so not labelled."""
    return np.isfinite(boxes_xywh).all(axis=-1) & (boxes_xywh[..., 2:] > 0).all(axis=-1)


def find_box_mismatches(clip: Clip) -> np.ndarray:
    """Find the people whose joints all lie outside their box, or collapse to a point in it.

    Returns:
        bool [N], false for a person with no box or no joint.
    """
    if not clip.photos:
        return np.zeros(len(clip.frames), bool)
    boxes, poses = clip.photos.boxes_px, clip.pose_2d_px
    joint_counts = np.isfinite(poses).all(axis=-1).sum(axis=1)
    has_extent = joint_counts >= _MIN_JOINTS_FOR_EXTENT
    padded = np.where(
        has_extent[:, None], grown(boxes, _BOX_MARGIN), grown(boxes, _WIDE_BOX_MARGIN)
    )
    bounds_xyxy = np.hstack([padded[:, :2], padded[:, :2] + padded[:, 2:]])
    is_outside = ~within(poses, bounds_xyxy).any(axis=1)
    extents = (np.fmax.reduce(poses, axis=1) - np.fmin.reduce(poses, axis=1)).max(axis=1)
    is_collapsed = has_extent & (extents < _MIN_JOINT_EXTENT * boxes[:, 2:].max(axis=1))
    return is_valid_box(boxes) & (joint_counts > 0) & (is_outside | is_collapsed)


def measure(clip: Clip, rows: np.ndarray, usable: np.ndarray) -> Measures:
    """Raises `InputError` if the usable labels together cannot be those of a person."""
    lengths_mm = bone_lengths(_poses_mm(clip, rows)[usable])
    bones_mm, counts = median_of_known(lengths_mm), np.isfinite(lengths_mm).sum(axis=0)
    for bone, twin in zip(anatomy.LIMBS.flat, anatomy.LIMBS[::-1].flat, strict=True):
        if min(counts[bone], counts[twin]) < _FEWEST_TO_JUDGE_A_CLIP:
            continue
        length_mm, other_mm = bones_mm[bone], bones_mm[twin]
        is_no_limb = length_mm < _LIMB_RANGE_MM[0] or length_mm > _LIMB_RANGE_MM[1]
        if is_no_limb or length_mm > _MAX_LEFT_TO_RIGHT * other_mm:
            raise InputError(
                f"the bone that ends at {anatomy.BONE_NAMES[bone]} is {length_mm:.4g} mm long, and "
                f"{other_mm:.4g} mm on the other side. Check the unit and the joint order."
            )
    if clip.reprojection_px is None or not (known := usable & (clip.reprojection_px >= 0)).any():
        return Measures(bones_mm, None, None)
    errors_px = clip.reprojection_px[known]
    share = float(np.median(errors_px / rows["window_px"][known, 2]))
    return Measures(bones_mm, float(np.median(errors_px)), share)


def median_of_known(values: np.ndarray) -> np.ndarray:
    """[N, M] to [M], as `np.nanmedian` but with no warning where a column is all NaN."""
    return np.ma.median(np.ma.masked_invalid(values), axis=0).filled(np.nan)


def _poses_mm(clip: Clip, rows: np.ndarray) -> np.ndarray:
    return rows["pose_body_mm" if clip.pose_camera_mm is None else "pose_camera_mm"]
