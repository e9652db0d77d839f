"""Keeping each person's bones from collapsing in a video.

The network predicts the mean of the positions that it finds possible for a joint. Where a limb may
point in several directions, that mean is near the limb's base, and the bone is far too short.
"""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from bcn.body.skeleton import JOINT_COUNT, SKELETON
from bcn.prediction.pose import Pose

MIN_LENGTH_RATIO = 0.8  # of the reference. Up to this, the error on rendered videos does not rise
SAMPLE_COUNT, SAMPLE_INTERVAL_S = 128, 0.1
# The proportions of the rendered adults, by child joint. They omit the trunk and the head, whose
# joints each dataset defines differently.
TYPICAL_LENGTHS_MM = {"hip": 107, "knee": 424, "ankle": 425, "elbow": 282, "wrist": 258}
_LIMBS = SKELETON.indices(*TYPICAL_LENGTHS_MM)
_LIMB_LENGTHS_MM = np.repeat(list(TYPICAL_LENGTHS_MM.values()), 2)
_PARENTS = np.array(SKELETON.parents)
# [joint, ancestor]: 1 for each bone, named by its child joint, between the pelvis and that joint.
_ANCESTRY = np.linalg.inv(np.eye(JOINT_COUNT) - np.tril(np.eye(JOINT_COUNT)[_PARENTS], -1))


class BoneConstraint:
    """Lengthens the bones of one person that are far below their median so far."""

    def __init__(self) -> None:
        self._samples_mm: deque[np.ndarray] = deque(maxlen=SAMPLE_COUNT)
        self._sampled_s = -math.inf
        self._min_lengths_mm = np.zeros(JOINT_COUNT)

    def constrain_pose(self, pose: Pose) -> Pose:
        """Return `pose` with no bone under MIN_LENGTH_RATIO of its reference length.

        The reference is the largest of its median, the other side's, and a limb's typical length
        at this person's scale. So it holds from the first frame. Every bone keeps its direction.

        Args:
            pose: This person's next pose, with a later `time_s`.

        Returns:
            A pose that differs at most in `pose_3d_mm`.
        """
        if pose.pose_3d_mm is None:
            return pose
        bones_mm = pose.pose_3d_mm - pose.pose_3d_mm[_PARENTS]
        lengths_mm = np.linalg.norm(bones_mm, axis=1)
        if pose.time_s - self._sampled_s >= SAMPLE_INTERVAL_S:
            self._samples_mm.append(lengths_mm)
            self._sampled_s, medians_mm = pose.time_s, np.median(self._samples_mm, axis=0)
            scale = np.median(medians_mm[_LIMBS] / _LIMB_LENGTHS_MM)
            medians_mm[_LIMBS] = np.maximum(medians_mm[_LIMBS], scale * _LIMB_LENGTHS_MM)
            self._min_lengths_mm = MIN_LENGTH_RATIO * np.maximum(
                medians_mm, medians_mm[SKELETON.mirror]
            )
        growth = (self._min_lengths_mm - lengths_mm).clip(0) / lengths_mm.clip(1e-6)
        return replace(pose, pose_3d_mm=pose.pose_3d_mm + _ANCESTRY @ (growth[:, None] * bones_mm))
