"""A second head on the pretrained model's backbone, which finds people and confirms poses."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from bcn.body.crop import patch_centres
from bcn.body.skeleton import SKELETON
from bcn.config import PatchConfig
from bcn.layers.types import Shape, Tensor
from bcn.models.network import Tensors
from bcn.models.patches import wave_positions
from bcn.models.transformer import Block, Linear, standardise

WIDTH, HEADS, BLOCKS, KEY_WIDTH = 128, 4, 2, 32
PARTS = ("nose", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
IS_PART = np.array([[name.endswith(part) for part in PARTS] for name in SKELETON.joints], "float32")
SIGNS, JUDGE_WIDTH = 9 + 2 * len(PARTS), 32
SAME_PERSON_IOU = 0.6
LOSS_WEIGHTS = {"on_person": 4.0, "group": 0.3, "box": 2.0, "score": 8.0, "parts": 6.0}


class Detector(keras.layers.Layer):
    """Each patch gathers the others that lie on its person, and votes for that person's box.

    Call arguments:
        features: [N, count, channels], from the backbone.
        patches: int32 [N, count], the patches that those are of.

    Returns:
        For each patch: "on_person" and "score" [N, count], the logits that it lies on someone and
        that its box is right; "box" [N, count, 4], left, top, right and bottom as shares of the
        crop; "log_group" [N, count, count], its weights over the others; "parts" [N, count, 7],
        the logits that it shows each of `PARTS`; and "tokens".
    """

    def __init__(self, config: PatchConfig, **kwargs: Any) -> None:
        super().__init__(**{"name": "detector", "dtype": "float32", **kwargs})
        self.channels = len(config.taps) * config.backbone_width
        self.grid = config.image_px // config.patch_px
        self.centres = patch_centres(self.grid)
        self.project = Linear(WIDTH, name="project")
        self.blocks = [Block(HEADS, light=True, name=f"block_{index}") for index in range(BLOCKS)]
        self.grouping = Linear(2 * KEY_WIDTH + 2, name="grouping")
        self.hidden = Linear(WIDTH, name="hidden")
        self.votes = Linear(5, name="votes")
        self.parts = Linear(len(PARTS), name="parts")
        self.judge = Linear(JUDGE_WIDTH, name="judge")
        self.verdict = Linear(1, name="verdict")
        self.build()

    def build(self, input_shape: Shape | None = None) -> None:
        self.positions = self.add_weight(
            (self.grid**2, WIDTH), wave_positions(self.centres), name="positions"
        )
        for block in self.blocks:
            block.build((None, None, WIDTH))
        for layer, inputs in (
            *((self.project, self.channels), (self.grouping, WIDTH), (self.hidden, 2 * WIDTH + 4)),
            *((self.votes, WIDTH), (self.parts, WIDTH)),
            *((self.judge, SIGNS + WIDTH), (self.verdict, JUDGE_WIDTH)),
        ):
            layer.build((None, inputs))

    def call(self, features: Tensor, patches: Tensor) -> Tensors:
        tokens = self.project(features) + ops.take(self.positions, patches, axis=0)
        for block in self.blocks:
            tokens = block(tokens)
        tokens, centres = standardise(tokens), ops.take(self.centres, patches, axis=0)
        query, key, on_person, nearness = ops.split(
            self.grouping(tokens), [KEY_WIDTH, 2 * KEY_WIDTH, 2 * KEY_WIDTH + 1], axis=-1
        )
        on_person -= 2
        squares = ops.sum(ops.square(centres), axis=-1, keepdims=True)
        # The squared distance between patches, less a term that the softmax ignores.
        apart = _across(squares) - 2 * ops.matmul(centres, _across(centres))
        affinity = ops.matmul(query, _across(key)) / 4 - ops.softplus(-_across(on_person))
        log_group = ops.log_softmax(affinity - 20 * ops.exp(ops.clip(nearness, -4, 3)) * apart)
        group = ops.exp(log_group)
        middle = ops.matmul(group, centres)
        variance = ops.matmul(group, ops.square(centres)) - ops.square(middle)
        size = 4 * ops.sqrt(variance + (0.2 / self.grid) ** 2)
        summary = [tokens, ops.matmul(group, tokens), 4 * (middle - centres) / size, ops.log(size)]
        votes = self.votes(ops.silu(self.hidden(ops.concatenate(summary, axis=-1))))
        middle += 0.3 * size * votes[..., :2]
        half = 0.5 * size * ops.exp(ops.clip(0.5 * votes[..., 2:4], -3, 3))
        return {
            "on_person": on_person[..., 0],
            "score": on_person[..., 0] + votes[..., 4],
            "box": ops.concatenate([middle - half, middle + half], axis=-1),
            "log_group": log_group,
            "parts": self.parts(tokens) - 4,
            "tokens": tokens,
        }

    def confirm(self, votes: Tensors, pose: Tensors) -> Tensor:
        """[N], the logit that a `LiftedNetwork`'s outputs for the same look are of a person."""
        return self.classify_pose(self.describe_pose(votes, pose))

    def classify_pose(self, features: Tensor) -> Tensor:
        """Returns the logits [N] for the result of `describe_pose`."""
        return 3 * self.verdict(ops.silu(self.judge(features)))[:, 0]

    def describe_pose(self, votes: Tensors, pose: Tensors) -> Tensor:
        """Returns features [N, SIGNS + WIDTH] of how well `pose` agrees with `votes`."""
        weights = pose["in_view"] + 1e-3
        weights /= ops.sum(weights, axis=1, keepdims=True)
        logits = ops.stack([votes["on_person"], votes["score"]], axis=-1)
        of_joints = [
            ops.matmul(pose["routing"], logits),
            2 * ops.log(pose["miss_2d"][..., None]) + 7,
        ]
        presence = pose["person_probability"][:, None]
        low, high = (f(ops.clip(pose["pose_2d"], 0, 1), axis=1) for f in (ops.min, ops.max))
        agreement = _iou(votes["box"], ops.concatenate([low - 0.04, high + 0.04], -1)[:, None])
        support = ops.max(agreement * ops.sigmoid(votes["score"]), axis=1, keepdims=True)
        # Routing finds the likeliest patch for a knee, even where there is none.
        at_joints = ops.matmul(pose["routing"], ops.sigmoid(votes["parts"]))
        shown = IS_PART / IS_PART.sum(axis=0) * pose["in_view"][..., None]
        sides = high - low + 0.03
        signs = [
            ops.sum(shown * (ops.log(at_joints + 0.01) + 2), axis=1),
            2 * ops.sum(shown, axis=1) - 1,
            ops.log(ops.min(sides, 1, keepdims=True) / ops.max(sides, 1, keepdims=True)) + 1,
            ops.sum(weights[..., None] * ops.concatenate(of_joints, axis=-1), axis=1),
            ops.max(logits, axis=1),
            ops.log((presence + 1e-4) / (1 + 1e-4 - presence)) / 3,
            2 * ops.mean(pose["in_view"], axis=1, keepdims=True) - 1,
            8 * support - 3,
            ops.sum(weights[..., None] * ops.matmul(pose["routing"], votes["tokens"]), 1) / 5,
        ]
        return ops.concatenate(signs, axis=-1)

    def people(self, votes: Tensors) -> Tensor:
        """[N, count, 5]: each vote's box, averaged with those that agree, and its probability."""
        boxes, scores = votes["box"], ops.sigmoid(votes["score"])
        agree = ops.relu(_iou(boxes[:, :, None], boxes[:, None]) - SAME_PERSON_IOU)
        weights = agree * ops.square(scores[:, None] + 1e-4)
        boxes = ops.matmul(weights, boxes) / ops.sum(weights, axis=-1, keepdims=True)
        return ops.concatenate([boxes, ops.expand_dims(scores, -1)], axis=-1)

    def compute_vote_losses(self, votes: Tensors, batch: Tensors) -> Tensors:
        """Returns each of `LOSS_WEIGHTS`, for the result of a call and these labels in `batch`:

        on_person, parts, known, owner, box: For each patch: how far it lies on someone, and on each
            of `PARTS`, from 0 to 1; whether that is known; that person's index; their box.
        """
        on_person = batch["on_person"]
        same = ops.cast(batch["owner"][:, :, None] == batch["owner"][:, None], "float32")
        group = same * on_person[:, None]
        total = ops.sum(group, axis=-1) + 1e-6
        # Small people have few patches, and would otherwise count for little.
        weights = on_person / ops.sqrt(total + 1)
        weights /= ops.sum(weights) + 1e-6
        size = ops.tile(batch["box"][..., 2:] - batch["box"][..., :2], (1, 1, 2)) + 0.03
        iou = _iou(votes["box"], batch["box"])
        misplaced = ops.mean(ops.log1p(ops.abs(votes["box"] - batch["box"]) / size), axis=-1)
        quality = ops.minimum(2 * on_person, 1) * ops.clip(2 * ops.stop_gradient(iou) - 0.5, 0, 1)
        return {
            "on_person": _mean_cross_entropy(on_person, votes["on_person"], batch["known"]),
            "score": _mean_cross_entropy(quality, votes["score"], batch["known"]),
            "parts": _mean_cross_entropy(batch["parts"], votes["parts"], batch["known"][..., None])
            / len(PARTS),
            "group": -ops.sum(weights * ops.sum(group * votes["log_group"], axis=-1) / total),
            "box": ops.sum(weights * (1 - iou + misplaced)),
        }

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **{_key(w): w.numpy().astype(np.float16) for w in self.weights})

    def load(self, path: Path) -> None:
        with np.load(path) as arrays:
            for weight in self.weights:
                weight.assign(arrays[_key(weight)].astype(np.float32))


def _mean_cross_entropy(targets: Tensor, logits: Tensor, weights: Tensor) -> Tensor:
    losses = ops.binary_crossentropy(targets, logits, from_logits=True)
    return ops.sum(weights * losses) / (ops.sum(weights) + 1e-6)


def _key(weight: keras.Variable) -> str:
    return str(weight.path).removeprefix("detector/")


def _across(rows: Tensor) -> Tensor:
    return ops.swapaxes(rows, 1, 2)


def _iou(a: Tensor, b: Tensor) -> Tensor:
    """Of boxes [..., 4], given by their edges."""
    shared = 1
    for low, high in ((0, 2), (1, 3)):
        ends = ops.minimum(a[..., high], b[..., high]), ops.maximum(a[..., low], b[..., low])
        shared = shared * ops.relu(ends[0] - ends[1])
    areas = [(box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1]) for box in (a, b)]
    return shared / (areas[0] + areas[1] - shared + 1e-9)
