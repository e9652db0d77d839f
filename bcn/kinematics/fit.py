"""Fitting one skeleton to a whole track, past and future, by Gauss-Newton steps."""

from dataclasses import replace

import numpy as np

from bcn.body.camera import Camera
from bcn.kinematics import rig, stance
from bcn.kinematics.costs import FLOOR, FOCAL, PITCH, ROLL, Costs, Fit, level_axes, ray_axes
from bcn.kinematics.track import Moments

FREE_STEPS = 6
# Holding the feet firmly at once would bend the body to suit the first guess at its path.
GRIPS = (0.03, 0.1, 0.3, 1, 1, 1, 1)
LONGEST_STEP_RAD = 0.5
SIZE_RANGE = (0.4, 4)  # of lengths, the focal one included, about what was expected


def fit_skeleton(moments: Moments, camera: Camera, focal_known: bool, still: bool) -> Fit:
    """Fits the pose alone, finds the stance from that, and then fits both together.

    Args:
        camera: What the poses were predicted for.
        still: Whether the camera is, so that feet can be planted.
    """
    costs = Costs(moments, camera, focal_known)
    fit = _start(costs)
    for _ in range(FREE_STEPS):
        fit = _step(costs, fit)
    fit = _with_stance(fit, moments, still)
    for grip in GRIPS:
        fit = _step(costs, fit, grip)
    return fit


def _start(costs: Costs) -> Fit:
    moments, focal_px = costs.moments, costs.expected[FOCAL]
    pose_mm = moments.smoothed(costs.pose_mm @ ray_axes(costs.aim_px, focal_px).mT, 0.1)
    base = rig.pelvis_axes(moments.smoothed(pose_mm, 0.25))
    weights = (moments.visible + 0.01)[..., None]

    def middle(points: np.ndarray) -> np.ndarray:
        return (weights * points).sum(axis=1) / weights.sum(axis=1)

    def size(points: np.ndarray) -> np.ndarray:
        squares = middle(np.square(points - middle(points)[:, None]))
        return moments.smoothed(np.sqrt(squares.sum(axis=1)), 0.3)

    # At the depth at which the pose would look as large as it does.
    rays = costs.points_px / focal_px
    depth_mm = size(costs.pose_mm[..., :2]) / size(rays).clip(1e-4)
    place_mm = depth_mm[:, None] * np.column_stack([middle(rays), np.ones(len(rays))])
    own = np.hstack([place_mm - middle(pose_mm), rig.rough_freedoms(pose_mm, base)])
    return Fit(own, base, costs.expected, np.zeros((len(own), 2), bool), np.zeros(len(own)))


def _step(costs: Costs, fit: Fit, grip: float = 0.0) -> Fit:
    own, shared = costs.equations(fit, grip).solve()
    own /= (np.abs(own[:, 3:]).max(axis=1, keepdims=True) / LONGEST_STEP_RAD).clip(1)
    shared, sizes = fit.shared + shared, slice(FOCAL + 1)
    shared[sizes] = shared[sizes].clip(*np.outer(SIZE_RANGE, costs.expected[sizes]))
    return replace(fit, own=fit.own + own, shared=shared)


def _with_stance(fit: Fit, moments: Moments, still: bool) -> Fit:
    joints_mm, shared = fit.joints_mm, fit.shared.copy()
    upright = stance.upright(joints_mm, moments)
    if upright.any():
        x, y, z = upright @ rig.span(joints_mm, "ankle", "shoulder")
        shared[[ROLL, PITCH]] = np.arctan2(-x, -y), np.arctan2(-z, np.hypot(x, y))
    up = level_axes(*shared[[ROLL, PITCH]])[1]
    planted = stance.planted(joints_mm, up, moments) & still
    if planted.any():
        shared[FLOOR] = np.median(joints_mm[:, stance.ANKLES][planted] @ up)
    return replace(fit, shared=shared, planted=planted, upright=upright)
