"""The paper's network in its plain formulation, to measure against.

A and B are tiled over the batch, heat maps are enlarged to full size, and everything is float32.
Its one concession is the sliced shortcut, without which oneDNN crashes.
"""

import numpy as np
import tensorflow as tf

from bcn.models import PaperNetwork
from bcn.models.authors import authors_variables


def _squash(vectors: tf.Tensor) -> tf.Tensor:
    squared = tf.reduce_sum(vectors**2, axis=-1, keepdims=True)
    return vectors * squared / (1 + squared) / tf.sqrt(squared + 1e-9)


def full_size_masks(pose_2d: np.ndarray) -> np.ndarray:
    near = np.abs(np.arange(256) - np.floor(256 * pose_2d)[..., None]) <= 5
    return np.einsum("njy,njx->nyxj", near[:, :, 1], near[:, :, 0]).astype(np.float32)


class Baseline:
    """Holds a copy of `network`'s weights."""

    def __init__(self, network: PaperNetwork) -> None:
        self.weights = {
            name.removeprefix("CapsNet/"): tf.Variable(np.concatenate(parts, axis=-1))
            for name, parts in authors_variables(network).items()
        }
        self.log_variances = tf.Variable(tf.ones(4))
        self.optimizer = tf.compat.v1.train.AdamOptimizer(1e-5)

    def _dense(self, name: str, inputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(inputs @ self.weights[f"{name}/kernel"], self.weights[f"{name}/bias"])

    def _convolve(self, name: str, inputs: tf.Tensor, stride: int) -> tf.Tensor:
        kernel = self.weights[f"{name}/kernel"]
        kernel = kernel if kernel.shape.rank == 4 else kernel[None, None]
        return tf.nn.bias_add(
            tf.nn.conv2d(inputs, kernel, stride, "SAME"), self.weights[f"{name}/bias"]
        )

    def _tiled(self, name: str, count: int) -> tf.Tensor:
        return tf.tile(self.weights[f"Routing/{name}"][None], (count, 1, 1, 1, 1))

    def _capsules(self, images: tf.Tensor, dropout: bool) -> tf.Tensor:
        features, count = images, images.shape[0]
        for block in range(1, 5):
            shortcut = (features[:, ::2, ::2], 1) if block == 1 else (features, 2)
            convolved = tf.nn.relu(self._convolve(f"CNN/conv{block}", features, 2))
            features = convolved + self._convolve(f"CNN/Identity{block}", *shortcut)
        clones = tf.tile(_squash(tf.reshape(features, (count, 512, 1, 1, 8))), (1, 1, 17, 1, 1))
        votes = (tf.nn.dropout(clones, 0.3 * dropout) @ self._tiled("Weight_W", count))[..., 0, :]
        logits = tf.zeros((count, 512, 17, 1))
        for passed in (tf.stop_gradient(votes), tf.stop_gradient(votes), votes):
            capsules = _squash(tf.reduce_sum(tf.nn.softmax(logits, 2) * passed, 1, keepdims=True))
            logits += tf.reduce_sum(passed * capsules, axis=-1, keepdims=True)
        return tf.reshape(capsules, (count, -1))

    def _head(self, name: str, capsules: tf.Tensor, dropout: bool) -> tf.Tensor:
        hidden = tf.nn.relu(self._dense(f"{name}/dense", capsules))
        hidden = tf.nn.relu(self._dense(f"{name}/dense_1", hidden))
        return self._dense(f"{name}/dense_2", tf.nn.dropout(hidden, 0.15 * dropout))

    def _poses(self, capsules: tf.Tensor, dropout: bool) -> tuple[tf.Tensor, tf.Tensor]:
        return (
            tf.reshape(tf.tanh(self._head("FC_3D", capsules, dropout)), (-1, 17, 3)),
            tf.reshape(tf.sigmoid(self._head("FC_2D", capsules, dropout)), (-1, 17, 2)),
        )

    def poses(self, images: tf.Tensor, dropout: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        return self._poses(self._capsules(tf.cast(images, tf.float32) / 255, dropout), dropout)

    def loss(self, batch: dict[str, tf.Tensor], training: bool) -> tf.Tensor:
        images = tf.cast(batch["images"], tf.float32) / 255
        if training:
            images = tf.image.random_contrast(tf.image.random_hue(images, 0.5), 0.5, 1.5)
        capsules = self._capsules(images, training)
        pose_3d_m, pose_2d = self._poses(capsules, training)
        maps = tf.reshape(tf.nn.relu(self._head("Recons", capsules, training)), (-1, 64, 64, 17))
        a, b = (self._tiled(name, images.shape[0]) for name in ("Weight_W", "Weight_Winv"))
        squares = [
            tf.reduce_sum((pose_3d_m - batch["pose_3d_mm"] / 1000) ** 2, axis=-1),
            tf.reduce_sum((pose_2d - batch["pose_2d"]) ** 2, axis=-1),
            (tf.compat.v1.image.resize_bilinear(maps, (256, 256)) - batch["masks"]) ** 2,
            tf.reduce_sum((tf.matmul(b, a, transpose_b=True) - tf.eye(8)) ** 2, axis=(-1, -2)),
        ]
        losses = tf.stack([tf.reduce_mean(square) for square in squares])
        return tf.reduce_sum(0.5 * tf.exp(-self.log_variances) * losses + self.log_variances)

    def train_step(self, batch: dict[str, tf.Tensor]) -> tf.Tensor:
        variables = [*self.weights.values(), self.log_variances]
        with tf.GradientTape() as tape:
            loss = self.loss(batch, training=True)
        self.optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss
