"""What a fit is held to, as robust least squares.

Each moment has its own unknowns: the pelvis's place and the rig's freedoms. The track shares the
bone lengths, the focal length, up and the floor. Everything is in the camera's axes, and in the
network's millimetres. Each cost is weighted by the time that it stands for, so that the frame rate
changes nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from bcn.body.camera import Camera
from bcn.body.geometry import bone_lengths
from bcn.body.skeleton import SKELETON
from bcn.kinematics import rig
from bcn.kinematics.equations import Equations
from bcn.kinematics.rig import Posed
from bcn.kinematics.stance import ANKLES
from bcn.kinematics.track import Moments

# How far to trust the network: a share of its own deviation, and a least deviation.
PICTURE_SHARE, PICTURE_LEAST_MM = 0.2, 14.0
BONE_SHARE, BONE_LEAST_MM = 0.3, 7.0
LENGTH_SHARE = 0.06
UNSEEN_WEIGHT = 0.05  # of the network's guess at a joint outside the picture
# Where one leg passes behind the other, the network often draws both on one, and is sure of it.
OVERLAP_MM, OVERLAP_WEIGHT = (50, 110), 0.15
PATH_MM_S2 = 2500.0  # a typical acceleration of the pelvis
LIMIT_RAD, SLIDE_MM_S, FLOOR_MM, PLUMB_MM = 0.003, 20.0, 15.0, 120.0
# Phones film at 26 to 35 mm in full-frame terms, where the diagonal is 43 mm.
PHONE_DIAGONALS, FOCAL_SHARE = 0.75, 0.35
LEVEL_RAD = np.radians([8, 25])  # a camera's roll and pitch
# A person's errors persist, so a longer track tells no more of what is shared than this much does.
TELLING_S = 2.0
DAMPING_MM, DAMPING_RAD = 2000.0, 1.0
BATCH = 128

OWN = 3 + len(rig.FREE_JOINTS)
FOCAL, ROLL, PITCH, FLOOR = range(len(rig.BONES), len(rig.BONES) + 4)
SHARED = FLOOR + 1
PARENTS, CHILDREN = np.transpose(SKELETON.bones)

# Residuals and their derivative by the own and then the shared unknowns.
Rows = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Fit:
    """A skeleton at M moments.

    Attributes:
        own: [M, OWN], the pelvis's place in mm, and the freedoms.
        base: [M, 3, 3], a smooth estimate of the pelvis's turn, which its freedoms correct.
        shared: Bone lengths in mm, the focal length in pixels, the camera's roll and pitch, and the
            height of planted ankles above the camera in mm.
        planted: Bool [M, 2], for the left and the right foot.
        upright: [M], from 0 to 1.
    """

    own: np.ndarray
    base: np.ndarray
    shared: np.ndarray
    planted: np.ndarray
    upright: np.ndarray

    @property
    def lengths_mm(self) -> np.ndarray:
        return self.shared[:FOCAL]

    def posed(self, part: slice = slice(None)) -> Posed:
        return Posed.of(self.own[part, 3:], self.base[part], self.lengths_mm)

    @property
    def joints_mm(self) -> np.ndarray:
        """[M, 17, 3] from the camera."""
        return self.posed().joints_mm + self.own[:, None, :3]

    @property
    def up(self) -> np.ndarray:
        return level_axes(*self.shared[[ROLL, PITCH]])[1]


def level_axes(roll_rad: float, pitch_rad: float) -> np.ndarray:
    """Rows [3, 3] in the camera's axes: level to the right, up, and level towards the camera."""
    return Rotation.from_euler("zx", [roll_rad, np.pi - pitch_rad]).as_matrix()


def ray_axes(from_centre_px: np.ndarray, focal_px: float) -> np.ndarray:
    """`Camera.turn_towards` for many points [N, 2] at once."""
    forward = rig.unit(np.column_stack([from_centre_px, np.full(len(from_centre_px), focal_px)]))
    return rig.axes_from(forward, np.cross([0, 1, 0], forward))[..., [1, 2, 0]]


class Costs:
    """Of one track, whose poses were predicted for `camera`.

    Attributes:
        pose_mm: [M, 17, 3], as a camera that pointed at the person would see them.
        points_px, aim_px: From the middle of the picture.
        expected: The shared unknowns, before the fit.
    """

    def __init__(self, moments: Moments, camera: Camera, focal_known: bool) -> None:
        self.moments, lasts_s = moments, moments.lasts_s[:, None]
        self.points_px = moments.pose_2d_px - camera.centre_px
        self.aim_px = moments.aim_px - camera.centre_px
        turns = ray_axes(self.aim_px, camera.focal_px)
        self.pose_mm = moments.pose_3d_mm @ turns
        covariance = turns.mT[:, None] @ moments.covariance_mm2 @ turns[:, None]
        self._picture_whitener = _whitener(covariance[..., :2, :2], PICTURE_SHARE, PICTURE_LEAST_MM)
        self._bone_whitener = _whitener(covariance[:, CHILDREN], BONE_SHARE, BONE_LEAST_MM)

        weights, legs = lasts_s * np.ones_like(moments.visible), SKELETON.indices("knee", "ankle")
        apart_mm = (self.pose_mm - self.pose_mm[:, SKELETON.mirror])[:, legs, :2]
        weights[:, legs] *= np.interp(np.hypot(*apart_mm.T).T, OVERLAP_MM, [OVERLAP_WEIGHT, 1])
        self._picture_weights = weights * (2 * moments.visible - 1).clip(0)
        both = (moments.visible[:, PARENTS] * moments.visible[:, CHILDREN]).clip(UNSEEN_WEIGHT)
        self._bone_weights = weights[:, CHILDREN] * both * moments.found[:, None]

        ends = rig.ENDS[rig.IN_RIG][CHILDREN]
        lengths_mm = np.median(bone_lengths(self.pose_mm[moments.found]), 0) @ (ends / ends.sum(0))
        phone_px = PHONE_DIAGONALS * 2 * np.hypot(*camera.centre_px)
        focal_px, share = (camera.focal_px, 1e-6) if focal_known else (phone_px, FOCAL_SHARE)
        self.expected = np.array([*lengths_mm, focal_px, 0, 0, 0])
        deviations = np.array([*LENGTH_SHARE * lengths_mm, share * focal_px, *LEVEL_RAD, 1e5])
        self._expected_weights = lasts_s.sum() / TELLING_S / deviations**2

    def equations(self, fit: Fit, grip: float) -> Equations:
        """Linearised about `fit`. `grip`, from 0 to 1, is how firmly planted feet are held."""
        equations = Equations(len(fit.own), OWN, SHARED)
        for first in range(0, len(fit.own), BATCH):
            # With one moment more, to which the last one's feet are tied.
            self._add_joints(equations, fit, slice(first, first + BATCH + 1), grip)
        self._add_anatomy(equations, fit.own)
        self._add_smoothness(equations, fit.own)
        equations.add_shared(fit.shared - self.expected, self._expected_weights)
        return equations

    def _add_joints(self, equations: Equations, fit: Fit, part: slice, grip: float) -> None:
        posed = fit.posed(part)
        joints_mm = posed.joints_mm + fit.own[part, None, :3]
        by = np.zeros((*joints_mm.shape, OWN + SHARED))
        by[..., :3], by[..., 3:OWN] = np.eye(3), posed.by_freedoms()
        by[..., OWN : OWN + FOCAL] = posed.by_lengths()
        costs = self._picture, self._bones, self._floor, self._plumb
        rows = zip(*(cost(fit, part, joints_mm, by) for cost in costs), strict=True)
        equations.add(part.start, *(np.hstack(each)[:BATCH] for each in rows))
        if fit.planted[part].any() and len(by) > 1:
            equations.add(part.start, *self._sliding(fit, part, joints_mm, by, grip))

    def _picture(self, fit: Fit, part: slice, joints_mm: np.ndarray, by: np.ndarray) -> Rows:
        """Joints lie on the rays of their 2D positions."""
        focal_px, depth_mm = fit.shared[FOCAL], joints_mm[..., 2:].clip(100)
        rays, px_per_mm = joints_mm[..., :2] / depth_mm, (focal_px / depth_mm)[..., None]
        derivative = px_per_mm * (by[:, :, :2] - rays[..., None] * by[:, :, 2:])
        derivative[..., OWN + FOCAL] = rays
        whitener, weights = self._picture_whitener[part] / px_per_mm, self._picture_weights[part]
        return _robust(whitener, focal_px * rays - self.points_px[part], derivative, weights)

    def _bones(self, fit: Fit, part: slice, joints_mm: np.ndarray, by: np.ndarray) -> Rows:
        """Bones lie as the network has them. It errs alike at both ends of one, which cancels."""
        seen_mm = self.pose_mm[part, CHILDREN] - self.pose_mm[part, PARENTS]
        turns, longer = (ray_axes(self.aim_px[part], fit.shared[FOCAL] + px) for px in (0, 1))
        derivative = by[:, CHILDREN] - by[:, PARENTS]
        derivative[..., OWN + FOCAL] = seen_mm @ (turns - longer).mT
        misses_mm = joints_mm[:, CHILDREN] - joints_mm[:, PARENTS] - seen_mm @ turns.mT
        whitener = self._bone_whitener[part] @ turns.mT[:, None]
        return _robust(whitener, misses_mm, derivative, self._bone_weights[part])

    def _floor(self, fit: Fit, part: slice, joints_mm: np.ndarray, by: np.ndarray) -> Rows:
        """Planted ankles are level with each other, unless they are far from it, as on a step."""
        places_mm, derivative = _levelled(fit, joints_mm[:, ANKLES], by[:, ANKLES])
        derivative[..., OWN + FLOOR] = -1
        misses_mm = places_mm[..., 1:2] - fit.shared[FLOOR]
        weights = fit.planted[part] * self.moments.lasts_s[part, None]
        return _robust(np.eye(1) / FLOOR_MM, misses_mm, derivative[:, :, 1:2], weights)

    def _plumb(self, fit: Fit, part: slice, joints_mm: np.ndarray, by: np.ndarray) -> Rows:
        """Someone who stands or walks upright has their shoulders over their feet."""
        line_mm = rig.span(joints_mm, "ankle", "shoulder")
        by_line = np.moveaxis(rig.span(np.moveaxis(by, -1, 0), "ankle", "shoulder"), 0, -1)
        misses_mm, derivative = _levelled(fit, line_mm[:, None], by_line[:, None])
        weights = (fit.upright[part] * self.moments.lasts_s[part])[:, None]
        return _robust(np.eye(2) / PLUMB_MM, misses_mm[..., ::2], derivative[:, :, ::2], weights)

    def _sliding(
        self, fit: Fit, part: slice, joints_mm: np.ndarray, by: np.ndarray, grip: float
    ) -> Rows:
        """A planted ankle is where it will be in the next moment."""
        planted, by = fit.planted[part], by[:, ANKLES]
        held = planted[:-1] & planted[1:] & self.moments.joined[part][: len(by) - 1, None]
        weights = grip * held / np.diff(self.moments.time_s[part])[:, None]
        scale = np.sqrt(weights)[..., None] / SLIDE_MM_S
        columns = -by[:-1, ..., :OWN], by[1:, ..., :OWN], np.diff(by[..., OWN:], axis=0)
        moves_mm = np.diff(joints_mm[:, ANKLES], axis=0)
        return _rows(scale * moves_mm, scale[..., None] * np.concatenate(columns, axis=-1))

    def _add_anatomy(self, equations: Equations, own: np.ndarray) -> None:
        """Joints keep within their limits, and near what is usual."""
        ones, lasts_s = np.ones((len(own), 1)), self.moments.lasts_s[:, None]
        beyond = own[:, 3:] - own[:, 3:].clip(rig.LEAST_RAD, rig.MOST_RAD)
        for cost in (
            (own[:, 3:] - rig.USUAL_RAD, lasts_s / rig.VARIES_RAD**2),
            (beyond, lasts_s * (beyond != 0) / LIMIT_RAD**2),
        ):
            equations.add_differences(ones, *(np.pad(each, [(0, 0), (3, 0)]) for each in cost))
        damping = np.repeat([DAMPING_MM, DAMPING_RAD], [3, OWN - 3])
        equations.add_differences(ones, np.zeros_like(own), lasts_s / damping**2)

    def _add_smoothness(self, equations: Equations, own: np.ndarray) -> None:
        """Large accelerations cost in proportion, not by their square, so that quick moves last."""
        lasts_s, joined = self.moments.lasts_s[1:-1, None], self.moments.joined[:, None]
        rates = 1 / np.diff(self.moments.time_s)
        stencils = np.column_stack([rates[:-1], -rates[:-1] - rates[1:], rates[1:]]) / lasts_s
        accelerations = np.diff(np.diff(own, axis=0) * rates[:, None], axis=0) / lasts_s
        typical = np.array([*[PATH_MM_S2] * 3, *rig.TYPICAL_RAD_S2])
        weights = lasts_s * joined[:-1] * joined[1:] / typical / np.hypot(typical, accelerations)
        equations.add_differences(stencils, accelerations, weights)


def _whitener(covariance_mm2: np.ndarray, share: float, least_mm: float) -> np.ndarray:
    floor = least_mm**2 * np.eye(covariance_mm2.shape[-1])
    return np.linalg.inv(np.linalg.cholesky(share**2 * covariance_mm2 + floor))


def _robust(
    whitener: np.ndarray, misses: np.ndarray, derivative: np.ndarray, weights: np.ndarray
) -> Rows:
    """For misses [N, J, D] under Cauchy's loss, given their derivative and weights [N, J]."""
    whitened = whitener @ misses[..., None]
    scale = np.sqrt(weights / (1 + np.square(whitened).sum(axis=(-1, -2))))[..., None, None]
    return _rows((scale * whitened)[..., 0], (scale * whitener) @ derivative)


def _rows(residuals: np.ndarray, derivative: np.ndarray) -> Rows:
    count = len(residuals)
    return residuals.reshape(count, -1), derivative.reshape(count, -1, derivative.shape[-1])


def _levelled(fit: Fit, points_mm: np.ndarray, by: np.ndarray) -> Rows:
    """Points [N, J, 3] and their derivative, in `level_axes`."""
    tilt_rad, nudge_rad = fit.shared[[ROLL, PITCH]], 1e-5
    axes = level_axes(*tilt_rad)
    derivative = axes @ by
    for unknown, nudged in zip((ROLL, PITCH), tilt_rad + nudge_rad * np.eye(2), strict=True):
        derivative[..., OWN + unknown] = points_mm @ (level_axes(*nudged) - axes).T / nudge_rad
    return points_mm @ axes.T, derivative
