"""Alignment and retrieval between two views of each shape, and a baseline that learns nothing."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist
from scipy.spatial.transform import Rotation

CHAMFER_POINTS = 512
HISTOGRAM_POINTS, HISTOGRAM_BINS = 1024, 64


@dataclass(frozen=True)
class View:
    """Each shape's points [count, points, 3], after the `rotations` [count] applied to them."""

    points: np.ndarray
    rotations: Rotation


def two_views(
    clouds: np.ndarray, rng: np.random.Generator, same_points: bool = False
) -> list[View]:
    """Independent uniform rotations of two random halves of each cloud, or of all its points."""
    half = clouds.shape[1] // 2
    shuffled = clouds[:, rng.permutation(clouds.shape[1])]
    views = []
    for points in (clouds, clouds) if same_points else (shuffled[:, :half], shuffled[:, -half:]):
        rotations = Rotation.from_quat(rng.normal(size=(len(clouds), 4)))
        turned = points @ rotations.as_matrix().swapaxes(1, 2).astype(np.float32)
        views.append(View(turned, rotations))
    return views


def rotations_of(poses: np.ndarray) -> Rotation:
    return Rotation.from_quat(np.roll(poses[:, 3:], -1, axis=1))


def in_own_axes(points: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Clouds [count, points, 3] as seen from their poses [count, 7]."""
    return (points - poses[:, None, :3]) @ rotations_of(poses).as_matrix()


def slips(views: list[View], poses: list[np.ndarray]) -> Rotation:
    """[count]: what the inferred rotation between the views does to each shape, in its own axes."""
    inferred = rotations_of(poses[1]) * rotations_of(poses[0]).inv()
    return views[1].rotations.inv() * inferred * views[0].rotations


def rotation_errors(views: list[View], poses: list[np.ndarray]) -> np.ndarray:
    """E_R [count]: the angle between the inferred and the true relative rotation, over π."""
    return slips(views, poses).magnitude() / np.pi


def retrieval_ranks(database: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Where each query finds its own row of the database, from 1. Ties count against it."""
    ranks = []
    for start in range(0, len(queries), 1024):
        distances = cdist(queries[start : start + 1024], database)
        ranks.append((distances <= distances.diagonal(start)[:, None]).sum(axis=1))
    return np.concatenate(ranks)


def chamfer_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[count], between the first `CHAMFER_POINTS` of clouds [count, points, 3]."""
    pairs = zip(first[:, :CHAMFER_POINTS], second[:, :CHAMFER_POINTS], strict=True)
    return np.array(
        [sum(np.mean(KDTree(a).query(b)[0] ** 2) for a, b in (pair, pair[::-1])) for pair in pairs]
    )


def score(views: list[View], poses: list[np.ndarray], features: list[np.ndarray]) -> np.ndarray:
    """[count, 3]: rotation error, retrieval rank, and Chamfer distance after alignment."""
    aligned = (in_own_axes(view.points, pose) for view, pose in zip(views, poses, strict=True))
    return np.column_stack(
        [rotation_errors(views, poses), retrieval_ranks(*features), chamfer_distances(*aligned)]
    )


def pca_poses(clouds: np.ndarray) -> np.ndarray:
    """Poses [count, 7] on the principal axes. The two most skewed point along their skew."""
    centroids = clouds.mean(axis=1, dtype=np.float64)
    centred = clouds - centroids[:, None]
    axes = np.linalg.eigh(centred.swapaxes(1, 2) @ centred)[1][..., ::-1]
    along = centred @ axes
    skew = (np.square(along) * along).mean(axis=1) / (along.var(axis=1) ** 1.5 + 1e-18)
    axes = axes * np.copysign(1, skew[:, None])
    axes[range(len(axes)), :, np.abs(skew).argmin(axis=1)] *= np.linalg.det(axes)[:, None]
    return np.hstack([centroids, np.roll(Rotation.from_matrix(axes).as_quat(), 1, axis=1)])


def distance_histograms(clouds: np.ndarray) -> np.ndarray:
    """[count, bins]: how many pairs of points lie at each distance, from 0 to 2."""
    bins = (pdist(cloud[:HISTOGRAM_POINTS]) * (HISTOGRAM_BINS / 2) for cloud in clouds)
    return np.stack(
        [np.bincount(b.astype(int), minlength=HISTOGRAM_BINS)[:HISTOGRAM_BINS] for b in bins]
    )
