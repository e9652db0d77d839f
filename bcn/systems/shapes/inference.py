"""From NumPy clouds to parts and objects. Every random draw follows from the generator given."""

from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from bcn.core.progress import track
from bcn.layers.geometric import FoldingDecoder
from bcn.layers.geometric.agreement import agreed_feature
from bcn.layers.types import Tensor
from bcn.systems import batches
from bcn.systems.shapes.config import Setting
from bcn.systems.shapes.models import PART_EXTENT, ObjectModel, PartModel

_DRAWS_AT_ONCE = 512
_POINTS_PER_BATCH = 16384


@dataclass(frozen=True)
class ObjectCapsules:
    poses: np.ndarray  # [count, 7]: translation, then quaternion with its scalar first
    features: np.ndarray  # [count, size]


def subsets(clouds: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """`size` random points of each of [count, points, 3], repeated only if there are too few."""
    return np.stack([cloud[np.resize(rng.permutation(len(cloud)), size)] for cloud in clouds])


def _reseed(model: PartModel | ObjectModel, rng: np.random.Generator) -> None:
    state = model.seeds.state
    state.assign(np.array([rng.integers(2**31), 0], state.dtype))


def find_parts(model: PartModel, points: np.ndarray, rng: np.random.Generator) -> dict:
    """The outputs of `PartModel` for clouds [count, model.config.points, 3]."""
    _reseed(model, rng)
    return batches.predict(model, {"points": points}, max(1, _POINTS_PER_BATCH // points.shape[1]))


def draw_parts(
    model: PartModel, clouds: np.ndarray, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """Parts [count, draws, parts, 7 + features], each draw from its own subset of the points."""
    found, starts = [], range(0, len(clouds) * draws, _DRAWS_AT_ONCE)
    for start in track(starts, "Finding parts", len(starts)):
        rows = np.arange(start, min(start + _DRAWS_AT_ONCE, len(clouds) * draws)) // draws
        points = subsets(clouds[rows], model.config.points, rng)
        found.append(find_parts(model, points, rng)["parts"])
    return np.concatenate(found).reshape(len(clouds), draws, *found[0].shape[1:])


def find_objects(
    model: ObjectModel, parts: np.ndarray, setting: Setting, rng: np.random.Generator
) -> ObjectCapsules:
    """From the first `setting.draws` draws of the output of `draw_parts`."""
    encoder = model.encoder.from_config(model.encoder.get_config() | {"steps": setting.steps})
    encoder.build(parts.shape)
    encoder.set_weights(model.encoder.get_weights())
    _reseed(model, rng)
    size, poses, features = max(1, _DRAWS_AT_ONCE // setting.draws), [], []
    for start in range(0, len(parts), size):
        chunk = ops.convert_to_tensor(parts[start : start + size, : setting.draws])
        pose, votes, _ = model.encode(chunk, setting.views, setting.angle_deg, encoder)
        poses.append(ops.convert_to_numpy(pose))
        features.append(ops.convert_to_numpy(agreed_feature(votes)))
    return ObjectCapsules(np.concatenate(poses), np.concatenate(features))


class CapsulePoser(keras.Model):
    """Both layers as one graph under the run's own setting, which is quicker for a few clouds."""

    def __init__(self, parts: PartModel, objects: ObjectModel, draws: int) -> None:
        super().__init__()
        self.parts, self.objects, self.draws = parts, objects, draws
        self.built = True

    def call(self, points: Tensor) -> Tensor:
        parts, config = self.parts({"points": points})["parts"], self.objects.config
        parts = ops.reshape(parts, (-1, self.draws, *parts.shape[1:]))
        return self.objects.encode(parts, config.views, config.angles_deg[0])[0]

    def poses(self, clouds: list[np.ndarray]) -> np.ndarray:
        """[count, 7], for clouds [points, 3] that are about the size of the unit sphere."""
        rng, size = np.random.default_rng(0), self.parts.config.points
        _reseed(self.parts, rng)
        _reseed(self.objects, rng)
        points = [subsets(np.stack([cloud] * self.draws), size, rng) for cloud in clouds]
        return self.predict_on_batch(np.concatenate(points).astype(np.float32)).astype(float)


def rebuild(model: ObjectModel, objects: ObjectCapsules, grid: int) -> np.ndarray:
    """Patches [count, parts, grid², 3] decoded from the object capsules alone."""
    parts = model.decoder(np.concatenate([objects.poses, objects.features], axis=-1))
    folding = FoldingDecoder(grid, model.folding.width, PART_EXTENT)
    folding.build(parts.shape)
    folding.set_weights(model.folding.get_weights())
    return ops.convert_to_numpy(folding(parts))
