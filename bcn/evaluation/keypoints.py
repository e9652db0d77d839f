"""Scores of 2D joints. Poses are [N, 17, 2] in any one unit, and labels are NaN where missing."""

import numpy as np

from bcn.body.skeleton import SKELETON

# COCO's spread of each kind of limb joint, over the root of a person's area.
_SIGMAS = {"shoulder": 0.079, "elbow": 0.072, "wrist": 0.062}
_SIGMAS |= {"hip": 0.107, "knee": 0.087, "ankle": 0.089}
LIMB_JOINTS = [j for j, name in enumerate(SKELETON.joints) if name.split("_")[-1] in _SIGMAS]
_LIMB_SIGMAS = np.array([_SIGMAS[SKELETON.joints[j].split("_")[-1]] for j in LIMB_JOINTS])
OKS_THRESHOLDS = np.linspace(0.5, 0.95, 10)
AREA_PER_BOX = 0.53  # COCO's usual ratio, for labels that give no area
PCK_TORSO_SHARE = 0.2


def _misses(poses: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.linalg.norm(poses - labels, axis=-1)[:, LIMB_JOINTS]


def oks(poses: np.ndarray, labels: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """COCO's object keypoint similarity [N] over the labelled limb joints; NaN with none."""
    misses = _misses(poses, labels)
    similarities = np.exp(-np.square(misses / (2 * _LIMB_SIGMAS)) / (2 * areas[:, None]))
    with np.errstate(invalid="ignore"):
        return np.nansum(similarities, axis=1) / np.isfinite(misses).sum(axis=1)


def oks_score(similarities: np.ndarray) -> float | None:
    """The share of people who pass each threshold from 0.5 to 0.95, averaged."""
    scored = similarities[np.isfinite(similarities)]
    return float(np.mean(scored[:, None] >= OKS_THRESHOLDS)) if len(scored) else None


def pck(poses: np.ndarray, labels: np.ndarray) -> float | None:
    """The share of limb joints within a fifth of the way from a hip to the opposite shoulder."""
    first, second = (
        np.linalg.norm(labels[:, SKELETON.index(hip)] - labels[:, SKELETON.index(top)], axis=-1)
        for hip, top in (("right_hip", "left_shoulder"), ("left_hip", "right_shoulder"))
    )
    torsos = np.where(np.isnan(first), second, first)
    shares = _misses(poses, labels) / np.maximum(torsos, 1e-9)[:, None]
    scored = shares[np.isfinite(shares)]
    return float(np.mean(scored <= PCK_TORSO_SHARE)) if len(scored) else None
