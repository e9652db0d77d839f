"""Surfaces from capsules, by folding a square (Yang et al., "FoldingNet", 2018)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from bcn.layers.geometric import poses
from bcn.layers.geometric.agreement import Perceptron
from bcn.layers.geometric.poses import POSE_SIZE
from bcn.layers.types import Shape, Tensor


@keras.saving.register_keras_serializable(package="bcn")
class FoldingDecoder(keras.layers.Layer):
    """Folds a unit square into each capsule's patch of surface, and places it by the pose.

    The network adds its output to the flat square, so an untrained patch is nearly flat.

    Args:
        grid: the square is sampled once in each of `grid` x `grid` cells: at the centre, or
            anywhere in training.
        width: of the two hidden layers.
        extent: length of the flat square's side.

    Call arguments:
        capsules: [batch, count, 7 + features].

    Returns:
        Points [batch, count, grid², 3].
    """

    def __init__(self, grid: int = 4, width: int = 64, extent: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.grid, self.width, self.extent = grid, width, extent
        self.fold = Perceptron((width, width, 3), gain=0.1, dtype=self.dtype_policy, name="fold")
        self.seeds = keras.random.SeedGenerator()

    def build(self, capsules_shape: Shape) -> None:
        self.fold.build((None, capsules_shape[-1] - POSE_SIZE + 2))

    def call(self, capsules: Tensor, training: bool = False) -> Tensor:
        features = ops.tile(capsules[:, :, None, POSE_SIZE:], (1, 1, self.grid**2, 1))
        cells = np.indices((self.grid, self.grid)).reshape(2, -1).T
        zeros = ops.zeros_like(features[..., :1])
        within = 0.5
        if training:
            shape = (*ops.shape(features)[:3], 2)
            within = keras.random.uniform(shape, seed=self.seeds, dtype=features.dtype)
        square = (zeros + ops.convert_to_tensor(cells, features.dtype) + within) / self.grid - 0.5
        folded = self.fold(ops.concatenate([features, 4 * square], axis=-1))
        patches = (ops.concatenate([square, zeros], axis=-1) + folded) * self.extent
        return poses.to_world(capsules[..., :POSE_SIZE], patches)

    def get_config(self) -> dict[str, Any]:
        names = ("grid", "width", "extent")
        return super().get_config() | {name: getattr(self, name) for name in names}
