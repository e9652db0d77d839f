"""Encoders, then routing to concepts or one of its two baselines."""

from collections.abc import Mapping, Sequence

import keras
import numpy as np
from keras import ops

from bcn.data.systems.modalities import Kind, Samples
from bcn.layers.multimodal import (
    FeaturePresence,
    MultimodalRouting,
    MultimodalSequenceEncoder,
    MultimodalVectorEncoder,
)
from bcn.layers.multimodal.encoders import modality_subsets
from bcn.layers.multimodal.routing import affine_per_feature
from bcn.layers.types import Tensor
from bcn.systems.multimodal.config import MultimodalConfig

MAX_DEVIATIONS = 5.0  # a column that is nearly constant in training would otherwise explode


def feature_names(modalities: Sequence[str]) -> list[str]:
    return ["+".join(modalities[i] for i in subset) for subset in modality_subsets(len(modalities))]


def model_inputs(samples: Samples) -> dict[str, np.ndarray]:
    """By position, since a modality's own name need not be a valid tensor's."""
    return {f"input_{index}": array for index, array in enumerate(samples.inputs.values())}


def label_loss(kind: Kind, labels: Tensor, logits: Tensor) -> Tensor:
    """The mean cross-entropy, for labels as `Kind` describes them."""
    if kind == "emotions":
        return ops.mean(ops.binary_crossentropy(ops.cast(labels, logits.dtype), logits, True))
    if kind == "pairs":
        logits = ops.reshape(logits, (-1, logits.shape[1] // 2, 2))
    if kind == "sentiment":
        labels = ops.round(labels) + 3
    return ops.mean(ops.sparse_categorical_crossentropy(labels, logits, True))


class Standardize(keras.layers.Layer):
    """Keeps its statistics as weights, so that they are saved with the others."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.mean = self.add_weight(shape=(size,), initializer="zeros", trainable=False)
        self.scale = self.add_weight(shape=(size,), initializer="ones", trainable=False)
        self.built = True

    def adapt(self, vectors: np.ndarray) -> None:
        spread = vectors.std(axis=0, dtype=np.float64)
        self.mean.assign(vectors.mean(axis=0, dtype=np.float64))
        self.scale.assign(1 / np.where(np.ptp(vectors, axis=0) > 0, spread, np.inf))

    def call(self, vectors: Tensor) -> Tensor:
        return ops.clip((vectors - self.mean) * self.scale, -MAX_DEVIATIONS, MAX_DEVIATIONS)


class MultimodalModel(keras.Model):
    """Takes `model_inputs` and optional `labels`.

    Gives `logits` [batch, concepts] and each feature's `contribution` [batch, features, concepts];
    unless linear, also `presence` [batch, features] and `coupling` [batch, features, concepts].
    Vectors are standardised. Sequences are not, so that their padding stays zero.
    """

    def __init__(
        self,
        config: MultimodalConfig,
        shapes: Mapping[str, Sequence[int]],
        kind: Kind,
        concepts: int,
    ) -> None:
        super().__init__()
        self.kind, features = kind, len(modality_subsets(len(shapes)))
        self.trimodal_penalty = config.trimodal_penalty if len(shapes) == 3 else 0
        self.standardizers = [
            Standardize(shape[0]) if len(shape) == 1 else keras.layers.Identity()
            for shape in shapes.values()
        ]
        self.drop = keras.layers.Dropout(config.input_dropout)
        self.has_sequences = any(len(shape) == 2 for shape in shapes.values())
        if self.has_sequences:
            self.encoder = MultimodalSequenceEncoder(config.width, config.depth, config.heads)
        else:
            self.encoder = MultimodalVectorEncoder(config.width)
        self.encoder.build([(None, *shape) for shape in shapes.values()])
        encodings_shape = (None, features, config.width)
        if config.method == "linear":
            self.head, self.routing = affine_per_feature(features, concepts), None
        else:
            iterations = config.iterations if config.method == "routing" else 0
            self.head = FeaturePresence(config.dim)
            self.routing = MultimodalRouting(concepts, config.dim, iterations, config.dropout)
            self.routing.build((None, features, config.dim))
        self.head.build(encodings_shape)
        self.built = True

    def adapt(self, samples: Samples) -> None:
        """Takes the statistics for standardising from the training samples."""
        for standardize, array in zip(self.standardizers, samples.inputs.values(), strict=True):
            if array.ndim == 2:
                standardize.adapt(array)

    def _encode(self, batch: dict[str, Tensor], training: bool) -> Tensor:
        inputs = [
            self.drop(standardize(batch[f"input_{index}"]), training=training)
            for index, standardize in enumerate(self.standardizers)
        ]
        if self.has_sequences:  # a vector among them is a sequence of one step
            inputs = [x if len(x.shape) == 3 else x[:, None] for x in inputs]
        return self.encoder(inputs)

    def call(self, batch: dict[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        mapped = self.head(self._encode(batch, training))
        if self.routing is None:
            outputs = {"logits": ops.sum(mapped, axis=1), "contribution": mapped}
        else:
            logits, _, coupling, contribution = self.routing(*mapped, training=training)
            outputs = {"logits": logits, "contribution": contribution}
            outputs |= {"presence": mapped[1], "coupling": coupling}
        outputs = {name: ops.cast(value, "float32") for name, value in outputs.items()}
        if "labels" in batch:
            outputs["cross_entropy"] = label_loss(self.kind, batch["labels"], outputs["logits"])
            trimodal = ops.mean(ops.abs(outputs["contribution"][:, -1]))
            self.add_loss(outputs["cross_entropy"] + self.trimodal_penalty * trimodal)
        return outputs
