"""The two autoencoders: points to parts, and parts to object."""

import keras
from keras import ops

from bcn.layers.geometric import (
    AxesAgreement,
    FoldingDecoder,
    ObjectToParts,
    PartsToObject,
    PointsToParts,
    poses,
)
from bcn.layers.geometric.agreement import agreed_feature
from bcn.layers.geometric.distances import chamfer, two_way_nearest
from bcn.layers.geometric.objects import half_turns, principal_pose
from bcn.layers.geometric.parts import starting_poses
from bcn.layers.geometric.poses import POSE_SIZE
from bcn.layers.types import Tensor
from bcn.systems.shapes.config import Objects, Parts

PART_EXTENT = 0.3
# Squared distances in the unit sphere are small; these bring the losses near 1.
PART_LOSS_SCALE, OBJECT_LOSS_SCALE = 100.0, 5.0


def _joined(patches: Tensor) -> Tensor:
    """[batch, parts, points, 3] as one cloud [batch, parts * points, 3]."""
    return ops.reshape(patches, (-1, patches.shape[1] * patches.shape[2], 3))


class PartModel(keras.Model):
    """Takes `points` [batch, count, 3]. Gives the `parts`, `patches` and `routing`."""

    def __init__(self, config: Parts) -> None:
        super().__init__()
        self.config = config
        self.capsules = PointsToParts(
            config.features,
            config.rounds,
            config.sigma,
            config.neighbours,
            config.grid,
            config.width,
            PART_EXTENT,
        )
        self.capsules.build((None, None, 3))
        self.seeds = keras.random.SeedGenerator()
        self.built = True

    def call(self, batch: dict[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        points, config = batch["points"], self.config
        start = starting_poses(points, config.count, self.seeds)
        shape = (ops.shape(points)[0], config.count, config.views)
        turns = poses.random_turns(shape, config.angle_deg, self.seeds)
        parts, patches, routing = self.capsules(points, start, turns, training=training)
        if training:
            self.add_loss(PART_LOSS_SCALE * ops.mean(chamfer(points, _joined(patches))))
        return {"parts": parts, "patches": patches, "routing": routing}


def part_set_distance(first: Tensor, second: Tensor) -> Tensor:
    """Chamfer distance [batch] between sets of patches [batch, parts, points, 3].

    Two patches are as far apart as their own Chamfer distance, so the parts' order is immaterial.
    """
    return two_way_nearest(chamfer(ops.expand_dims(first, 2), ops.expand_dims(second, 1)))


def contrastive_loss(first: Tensor, second: Tensor) -> Tensor:
    """Cross-entropy of finding each row of [batch, size] among the other's rows, by distance."""
    closeness = -ops.sum(ops.square(first[:, None] - second[None]), axis=-1)
    both_ways = ops.log_softmax(closeness, axis=0) + ops.log_softmax(closeness, axis=1)
    return -ops.mean(ops.sum(both_ways * ops.eye(ops.shape(first)[0]), axis=1)) / 2


class ObjectModel(keras.Model):
    """The object layer, over a frozen copy of the part decoder.

    A training batch has `parts` [batch, 2, draws, parts, 7 + features], drawn from the two halves
    of each cloud, some of its `points` [batch, count, 3], and the widest turn `angle_deg` [batch].
    """

    def __init__(self, config: Objects, part_model: PartModel) -> None:
        super().__init__()
        self.config, parts = config, part_model.config
        encoder_class = AxesAgreement if config.votes == "axes" else PartsToObject
        self.encoder = encoder_class(config.features, config.width, config.steps)
        self.decoder = ObjectToParts(parts.count, parts.features, config.width)
        self.folding = FoldingDecoder(config.grid, parts.width, PART_EXTENT)
        self.encoder.build((None, None, parts.count, POSE_SIZE + parts.features))
        self.decoder.build((None, POSE_SIZE + config.features))
        self.folding.build((None, parts.count, POSE_SIZE + parts.features))
        self.folding.set_weights(part_model.capsules.decoder.get_weights())
        self.folding.trainable = False
        self.seeds = keras.random.SeedGenerator()
        self.built = True

    def encode(
        self, parts: Tensor, views: int, angle_deg: Tensor, encoder: keras.Layer | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The outputs of this model's encoder, or of another like it, from its own viewpoints.

        `parts` are [batch, draws, parts, 7 + features], and features [batch, votes, size].
        """
        encoder = encoder or self.encoder
        if self.config.votes == "axes":
            parts = ops.reshape(parts, (-1, 1, parts.shape[1] * parts.shape[2], parts.shape[3]))
        shape = (ops.shape(parts)[0], parts.shape[1])
        turns = poses.random_turns((*shape, views), angle_deg, self.seeds)
        if self.config.start == "principal":
            start, turns = principal_pose(parts[..., :3]), poses.multiply(half_turns(views), turns)
        else:
            start = [ops.mean(parts[..., :3], axis=-2), poses.random_rotations(shape, self.seeds)]
            start = ops.concatenate(start, axis=-1)
        if self.config.votes == "rotations":
            return encoder(parts, start, turns)
        pose, feature, votes = encoder(parts[:, 0], start[:, 0], turns[:, 0])
        return pose, feature[:, None], votes

    def _disagreement(self, pose: Tensor, rotation: Tensor) -> Tensor:
        """Between the two halves, which are the second axis of the outputs of `encode`."""
        if self.config.votes == "rotations":
            return 1 - 3 * ops.mean(rotation[:, 0] * rotation[:, 1])
        others = poses.to_matrix(ops.flip(pose[..., 3:], axis=1))
        return 3 * ops.mean(ops.square(rotation - others[:, :, None, None]))

    def call(self, batch: dict[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        config = self.config
        parts = ops.reshape(batch["parts"], (-1, *batch["parts"].shape[2:]))
        angle_deg = ops.repeat(batch["angle_deg"], 2)[:, None, None, None]
        outputs = self.encode(parts, config.views, angle_deg)
        pose, votes, rotation = (ops.reshape(x, (-1, 2, *x.shape[1:])) for x in outputs)

        feature = agreed_feature(votes[:, 0], self.seeds if training else None)
        rebuilt = self.decoder(ops.concatenate([pose[:, 0], feature], axis=-1))
        patches = self.folding(rebuilt, training=training)
        true_patches = self.folding(batch["parts"][:, 0, 0], training=False)
        logs = {
            "point_chamfer": ops.mean(chamfer(batch["points"], _joined(patches))),
            "part_chamfer": ops.mean(part_set_distance(true_patches, patches)),
            "pose_disagreement": self._disagreement(pose, rotation),
            "contrast": contrastive_loss(*ops.unstack(agreed_feature(votes), axis=1)),
        }
        self.add_loss(
            OBJECT_LOSS_SCALE * (logs["point_chamfer"] + logs["part_chamfer"] / 2)
            + config.pose_weight * logs["pose_disagreement"]
            + config.contrast_weight * logs["contrast"]
        )
        return logs
