"""Movements with known answers, built without the rig, as a camera and a network see them.

The world has x forward, y up and z to the person's right.
"""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from bcn import Pose
from bcn.body.camera import Camera
from bcn.body.skeleton import SKELETON
from bcn.kinematics.measuring import motions
from bcn.kinematics.recording import Recording

THIGH, SHIN, ANKLE_HEIGHT, HEIGHT_M = 410, 420, 71, 1.7
SHAPE, FOCAL_PX = (120, 160, 3), 150.0
SIDES = {"left": -1, "right": 1}


def along(degrees):
    """From straight down, turned forward."""
    return np.stack([np.sin(np.radians(degrees)), -np.cos(np.radians(degrees)), 0 * degrees], -1)


def body(pelvis, ankles, lean_deg=0, arm_deg=10, elbow_deg=30):
    """Joints [N, 17, 3] and the knees' flexion [N, 2], from the pelvis and each side's ankle."""
    lean, arm, elbow = (np.broadcast_to(x, len(pelvis)) for x in (lean_deg, arm_deg, elbow_deg))
    up, ahead = -along(-lean), along(90 - lean)
    at = {"pelvis": pelvis, "spine": pelvis + 235 * up, "thorax": pelvis + 552 * up}
    at |= {
        "nose": at["thorax"] + 98 * up + 93 * ahead,
        "head": at["thorax"] + 214 * up + 47 * ahead,
    }
    knees_deg = []
    for (side, sign), ankle in zip(SIDES.items(), ankles, strict=True):
        out = np.array([0, 0, sign])
        x, y, _ = (ankle - pelvis).T
        reach = np.hypot(x, y)
        knees_deg.append(
            180 - np.degrees(np.arccos((THIGH**2 + SHIN**2 - reach**2) / (2 * THIGH * SHIN)))
        )
        thigh = np.arctan2(x, -y) + np.arccos((THIGH**2 + reach**2 - SHIN**2) / (2 * THIGH * reach))
        at[f"{side}_hip"], at[f"{side}_ankle"] = pelvis + 100 * out, ankle + 100 * out
        at[f"{side}_knee"] = at[f"{side}_hip"] + THIGH * along(np.degrees(thigh))
        at[f"{side}_shoulder"] = at["thorax"] + 170 * out - 93 * up + 14 * ahead
        at[f"{side}_elbow"] = at[f"{side}_shoulder"] + 280 * along(arm - lean)
        at[f"{side}_wrist"] = at[f"{side}_elbow"] + 245 * along(arm - lean + elbow)
    return np.stack([at[name] for name in SKELETON.joints], axis=1), np.transpose(knees_deg)


def squat(time_s, period_s=1.5):
    depth = (1 - np.cos(2 * np.pi * time_s / period_s)) / 2
    pelvis = np.column_stack([-170 * depth, ANKLE_HEIGHT + 826 - 300 * depth**2, 0 * depth])
    ankle = np.tile([0.0, ANKLE_HEIGHT, 0], (len(time_s), 1))
    return body(pelvis, [ankle, ankle], lean_deg=35 * depth, arm_deg=10 + 100 * depth)


def walk(time_s):
    """At 1 m/s, with a stride a second. Each foot stands for the first half of its own."""
    pelvis = np.column_stack([1000 * time_s, 0 * time_s + ANKLE_HEIGHT + 775, 0 * time_s])
    pelvis[:, 1] += 45 * np.sin(2 * np.pi * time_s) ** 2
    ankles = []
    for shift in (0, 0.5):
        stride, phase = np.divmod(time_s + shift, 1)
        swing = (2 * phase - 1).clip(0)
        x = 1000 * (stride - shift + 0.25 + (1 - np.cos(np.pi * swing)) / 2)
        ankles.append(np.column_stack([x, ANKLE_HEIGHT + 120 * np.sin(np.pi * swing) ** 2, 0 * x]))
    return body(pelvis, ankles)


def to_camera(heading_deg, pitch_deg=12):
    """At no heading the camera sees the person's right side, and at -90 their front."""
    return Rotation.from_euler("yxz", [heading_deg, 180 + pitch_deg, 3], degrees=True).as_matrix()


def poses_of(joints_mm, time_s, heading_deg=-35, noise=1.0, focal_px=None, person=0):
    """As the predictor gives them for `focal_px`: with errors that last, and are worst in depth."""
    rng, turn = np.random.default_rng(person), to_camera(heading_deg)
    true_mm = (joints_mm - joints_mm.mean(axis=(0, 1))) @ turn.T + [0, 0, 4200]
    true, assumed = Camera.of(SHAPE, FOCAL_PX), Camera.of(SHAPE, focal_px)
    lasting = gaussian_filter1d(rng.normal(size=(200, 17, 3)), 3, axis=0) * 3.2
    poses = []
    for frame, (points_mm, at_s) in enumerate(zip(true_mm, time_s, strict=True)):
        miss_mm = (
            noise
            * np.array([5, 5, 20])
            * (lasting[int(10 * at_s) % 200] + rng.normal(size=(17, 3)))
        )
        px = FOCAL_PX * (points_mm + miss_mm * [1, 1, 0])[:, :2] / points_mm[:, 2:] + true.centre_px
        box = np.r_[px.min(axis=0), np.ptp(px, axis=0)]
        seen, given = (camera.turn_towards(box[:2] + box[2:] / 2) for camera in (true, assumed))
        pose_mm = (points_mm @ seen + miss_mm) @ given.T
        covariance = np.tile(given @ np.diag([40, 40, 100]) ** 2 @ given.T, (17, 1, 1))
        poses.append(
            Pose(
                "",
                frame,
                person,
                box,
                pose_mm - pose_mm[0],
                px,
                covariance_mm2=covariance,
                time_s=at_s,
                visible=np.ones(17),
            )
        )
    return poses


def unseen(pose):
    return Pose("", pose.frame, pose.person, time_s=pose.time_s)


def scenery(width_px=SHAPE[1]):
    blotches = np.random.default_rng(1).integers(
        0, 255, (SHAPE[0] // 4, width_px // 4, 3), np.uint8
    )
    return cv2.resize(blotches, (width_px, SHAPE[0]), interpolation=cv2.INTER_CUBIC)


def recorded(*people, pan_px=0, focal_px=None, name="clip.mp4"):
    """Of each person's poses, before scenery that shifts by `pan_px` each frame."""
    wide = scenery(SHAPE[1] + 400)
    frames = (
        (np.ascontiguousarray(wide[:, int(pan_px * n) :][:, : SHAPE[1]]), list(poses))
        for n, poses in enumerate(zip(*people, strict=True))
    )
    return replace(Recording.of(Path(__file__), frames, focal_px), name=name)


def measured(poses, height_m=HEIGHT_M, **options):
    (motion,) = motions(recorded(poses, **options), height_m)
    return motion


def knees_deg(motion):
    return np.column_stack([motion.angles_deg[f"{side}_knee_flexion"] for side in SIDES])
