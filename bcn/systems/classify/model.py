"""A convolutional backbone under attention-routed capsules, one for each class."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from bcn.core.errors import InputError
from bcn.layers.attention import (
    AttentionCapsuleStack,
    ConvAttentionCapsules,
    DenseAttentionCapsules,
    PrimaryAttentionCapsules,
)
from bcn.layers.attention.primary import FAN_IN_UNIFORM
from bcn.layers.types import Tensor
from bcn.systems.classify.config import ClassifyConfig, Network


def _convolve(features: Tensor, width: int, size: int, stride: int, bias: bool = False) -> Tensor:
    padding = "same"
    if size == 1:  # slicing first avoids a crash in oneDNN's strided 1x1 gradient
        features, stride = features[:, ::stride, ::stride], 1
    elif stride > 1:  # "same" would pad one side only
        features, padding = keras.layers.ZeroPadding2D(size // 2)(features), "valid"
    return keras.layers.Conv2D(
        width, size, stride, padding, use_bias=bias, kernel_initializer=FAN_IN_UNIFORM
    )(features)


def _normalized(features: Tensor, width: int, size: int, stride: int) -> Tensor:
    normalize = keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
    return normalize(_convolve(features, width, size, stride))


def _backbone(images: Tensor, network: Network) -> Tensor:
    if network.backbone == "simple":
        return ops.relu(_convolve(images, network.stem_width, 3, network.stem_stride, bias=True))
    features = ops.relu(_normalized(images, network.stem_width, 3, network.stem_stride))
    for stage, (width, blocks) in enumerate(network.stages):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            change = _normalized(ops.relu(_normalized(features, width, 3, stride)), width, 3, 1)
            if stride > 1 or features.shape[-1] != width:
                features = _normalized(features, width, 1, stride)
            features = ops.relu(features + change)
    return features


def capsule_network(network: Network, image_shape: Sequence[int], classes: int) -> keras.Model:
    """Maps standardised images [batch, *image_shape] to logits [batch, classes]."""
    images = keras.Input(image_shape)
    primary = PrimaryAttentionCapsules(network.primary_types, network.dim)(
        _backbone(images, network)
    )
    side = min(primary.shape[1:3])
    for _, stride in network.conv_capsules:
        if side < 3:
            raise InputError(
                f"Images of {image_shape[1]} x {image_shape[0]} pixels are too small for this "
                "network. Use larger ones, or --set network.conv_capsules=[]."
            )
        side = (side - 3) // stride + 1
    shared: dict[str, Any] = {"dim": network.dim, "pose": network.pose, "dropout": network.dropout}
    capsule_layers = [
        *(
            ConvAttentionCapsules(n, strides=stride, **shared)
            for n, stride in network.conv_capsules
        ),
        *(DenseAttentionCapsules(n, **shared) for n in (*network.dense_capsules, classes)),
    ]
    poses, _ = AttentionCapsuleStack(capsule_layers, network.iterations, network.schedule)(primary)
    read_out = keras.layers.Dense(1, kernel_initializer=FAN_IN_UNIFORM, dtype="float32")
    return keras.Model(images, read_out(poses)[..., 0])


def shift_and_flip(
    images: Tensor, shift_px: int, flip: bool, seed: keras.random.SeedGenerator
) -> Tensor:
    """Each of `images` [batch, rows, columns, channels] moved at random, with black behind it."""
    batch, (rows, columns, channels) = ops.shape(images)[0], images.shape[1:]
    padded = ops.pad(images, ((0, 0), (shift_px, shift_px), (shift_px, shift_px), (0, 0)))
    top, left = ops.unstack(keras.random.randint((2, batch, 1, 1), 0, 2 * shift_px + 1, seed=seed))
    across = ops.arange(columns)
    if flip:
        mirrored = keras.random.uniform((batch, 1, 1), seed=seed) < 0.5
        across = ops.where(mirrored, columns - 1 - across, across)
    row = ops.arange(batch)[:, None, None] * padded.shape[1] + top + ops.arange(rows)[:, None]
    return ops.take(ops.reshape(padded, (-1, channels)), row * padded.shape[2] + left + across, 0)


class Classifier(keras.Model):
    """Takes `images`, uint8 [batch, *image_shape], and optional `labels`. Gives `logits`.

    `mean` and `std` are each channel's, on a scale of 0 to 255.
    """

    def __init__(
        self,
        config: ClassifyConfig,
        image_shape: Sequence[int],
        classes: int,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__()
        self.shift_px, self.flip = config.shift_px, config.flip
        self.mean, self.std = tuple(mean), tuple(std)
        self.network = capsule_network(config.network, image_shape, classes)
        self.seeds = keras.random.SeedGenerator()
        self.built = True

    def call(self, batch: dict[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        images = ops.cast(batch["images"], "float32")
        if training:
            images = shift_and_flip(images, self.shift_px, self.flip, self.seeds)
        standard = (images - ops.array(self.mean, "float32")) / ops.array(self.std, "float32")
        logits = self.network(standard, training=training)
        if "labels" not in batch:
            return {"logits": logits}
        labels = batch["labels"]
        self.add_loss(ops.mean(ops.sparse_categorical_crossentropy(labels, logits, True)))
        correct = ops.equal(ops.argmax(logits, axis=-1), ops.cast(labels, "int32"))
        return {"logits": logits, "accuracy": ops.mean(ops.cast(correct, "float32"))}
