"""Geometric capsules in plain loops on 4x4 matrices, for one sample."""

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import softmax


def random_poses(rng, *shape):
    turns = rng.normal(size=(*shape, 4))
    turns /= np.linalg.norm(turns, axis=-1, keepdims=True)
    return np.concatenate([rng.normal(size=(*shape, 3)), turns], axis=-1).astype("float32")


def matrix(poses):
    """[..., 4, 4] from [..., 7 or more], or from quaternions [..., 4]."""
    poses = np.asarray(poses, float)
    shifts, turns = (0, poses) if poses.shape[-1] == 4 else (poses[..., :3], poses[..., 3:7])
    result = np.broadcast_to(np.eye(4), (*poses.shape[:-1], 4, 4)).copy()
    rotations = Rotation.from_quat(np.roll(turns, -1, axis=-1).reshape(-1, 4)).as_matrix()
    result[..., :3, :3], result[..., :3, 3] = rotations.reshape(*poses.shape[:-1], 3, 3), shifts
    return result


def move(motion, points):
    return points @ motion[:3, :3].T + motion[:3, 3]


def perceptron(network, vector):
    for stage in network.stages:
        kernel, bias = stage.get_weights()
        vector = vector @ kernel + bias
        vector = vector if stage is network.stages[-1] else np.maximum(vector, 0)
    return vector


def agreement(layer, elements, pose, turns, weights):
    def pooled(network, viewpoint):
        embedded, inverse = [], np.linalg.inv(viewpoint)
        for element, weight in zip(elements, weights, strict=True):
            seen = move(inverse, element[:3]) / layer.extent
            if len(element) > 3:
                seen = np.r_[seen, (inverse @ matrix(element))[:3, :3].T.ravel(), element[7:]]
            embedded.append(weight * np.maximum(perceptron(network, seen), 0))
        return np.max(embedded, axis=0)

    votes, features, scores = [], [], []
    for turn in turns:
        viewpoint = pose @ matrix(turn)
        for _ in range(layer.steps):
            score, *motion = perceptron(layer.pose_project, pooled(layer.pose_embed, viewpoint))
            shift, x, y = np.reshape(motion, (3, 3)) + np.eye(3, k=-1)
            q, r = np.linalg.qr(np.column_stack([x, y]))
            x, y = (q * np.sign(np.diag(r))).T
            columns = np.column_stack([x, y, np.cross(x, y), shift * layer.extent])
            viewpoint = viewpoint @ np.vstack([columns, [0, 0, 0, 1]])
        votes.append(viewpoint)
        features.append(perceptron(layer.feature_project, pooled(layer.feature_embed, viewpoint)))
        scores.append(10 * score)
    return np.array(votes), np.array(features), softmax(scores)


def fold(layer, pose, feature):
    centres = (np.arange(layer.grid) + 0.5) / layer.grid - 0.5
    patch = [
        np.r_[u, v, 0] + perceptron(layer.fold, np.r_[feature, 4 * u, 4 * v])
        for u in centres
        for v in centres
    ]
    return move(pose, np.array(patch) * layer.extent)


def points_to_parts(layer, points, start, turns):
    parts = [(pose, np.zeros(layer.features)) for pose in matrix(start)]
    for _ in range(layer.rounds):
        patches = [fold(layer.decoder, *part) for part in parts]
        nearest = [[min(np.sum((x - y) ** 2) for y in patch) for patch in patches] for x in points]
        routing = softmax(-np.array(nearest) / layer.sigma**2, axis=1)
        for j, (pose, _) in enumerate(parts):
            weights = routing[:, j].copy()
            if layer.neighbours:
                weights[np.argsort(-weights)[layer.neighbours :]] = 0
            votes, features, _ = agreement(layer.encoder, points, pose, turns[j], weights)
            parts[j] = (votes[0], features.mean(axis=0))
    return parts, routing
