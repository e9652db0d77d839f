"""The network of the pretrained model: joint capsules find joints, and a lifter gives them 3D.

Photographs with 2D labels teach the first part, renders teach it depth, and the second learns from
poses that have no image. So each kind of label goes where it is true.
"""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from bcn.body.crop import patch_centres
from bcn.body.skeleton import JOINT_COUNT
from bcn.config import LiftedConfig
from bcn.layers import MonteCarloDropout
from bcn.layers.types import Shape, Tensor
from bcn.models.lifter import Lifter, lifting_losses, take_parents
from bcn.models.network import KEYPOINT_PREFIX, Masks, Tensors, distances
from bcn.models.patches import PatchNetwork
from bcn.models.transformer import Linear, standardise

PEAK_BLUR_PATCHES = 1.0
PEAK_REACH_PATCHES = 2.5
DEPTH_PER_VOTE = 0.1  # in crops
LEAST_MISS, TYPICAL_MISS = 0.004, 0.03  # likewise
JUDGE_WIDTH = 64
LOSS_WEIGHTS = {"routing": 1.0, "pose_2d": 0.5, "depth": 30.0, "in_view": 1.0, "presence": 0.5}
LOSS_WEIGHTS |= {"occlusion": 1.0}
SEEN_LIFTING_WEIGHT = 0.25  # images are few beside rehearsals, and their noise would drown those
PARTS = {"backbone": "backbone", "joint_capsules": "capsules", "lifter": "lifter"}
TYPICAL_CROP_MM, GROSS_MISS = 1900.0, 0.15
REHEARSAL = "rehearsal_"
KEYPOINT_LABELS = (
    "observed",
    "pose_2d",
    "pose_3d_mm",
    "weight_2d",
    "has_3d",
    "in_view",
    "knows_view",
)


@keras.saving.register_keras_serializable(package="bcn")
class LiftedNetwork(PatchNetwork):
    """Backbone, transformer blocks, joint capsules read at their peak, and a `Lifter`.

    Labels may add the masks of `fresh_crops.stored_crop`, "patches" [N, count] to look at only
    those, and the arrays of `rehearsal.rehearse` as "rehearsal_NAME" [N, poses, ...]. They may
    cover the 17 joints alone. "depth" [N, keypoints] in fractions of the crop, with "depth_weight",
    replaces the depth of "pose_3d_mm". "unoccluded", with "occlusion_weight", trains that output.

    A call also returns "person_probability" [N]; "in_view" [N, 17], the probability that a joint
    is inside both the crop and the picture; "miss_2d" [N, 17], its expected distance from
    "pose_2d"; "routing" [N, 17, patches], the weights that it is read with; and "scale_tril_mm"
    [N, 17, 3, 3], the Cholesky factor of its learned covariance. With `config.predicts_occlusion`,
    "unoccluded" [N, 17] is the probability that a joint is in view and nothing hides it. With 27
    keypoints, each of these arrays is also returned whole, as "keypoint_NAME" [N, 27, ...].

    Crops may have any side that is a multiple of `config.patch_px`.
    """

    config_class = LiftedConfig
    config: LiftedConfig

    def __init__(self, config: LiftedConfig = LiftedConfig(), **kwargs: Any) -> None:  # noqa: B008
        super().__init__(config, config.keypoint_count, **kwargs)
        self.judge = Linear(JUDGE_WIDTH, dtype="float32", name="judge")
        self.verdicts = Linear(2, dtype="float32", name="verdicts")
        self.presence = Linear(1, dtype="float32", name="presence")
        if config.predicts_occlusion:
            self.occlusion = Linear(1, dtype="float32", name="occlusion")
        self.lifter = Lifter(config, name="lifter")
        self.build()
        for weight in self.weights:
            if PARTS.get(weight.path.split("/")[1], "head") not in config.learns:
                weight.trainable = False

    def build(self, input_shape: Shape | None = None) -> None:
        super().build()
        self.judge.build((None, self.config.capsule_dim + 3))
        self.verdicts.build((None, JUDGE_WIDTH))
        self.presence.build((None, self.config.width + JUDGE_WIDTH))
        if self.config.predicts_occlusion:
            self.occlusion.build((None, JUDGE_WIDTH))
        self.lifter.build()

    @property
    def dropouts(self) -> list[MonteCarloDropout]:
        return [self.lifter.dropout]

    def call(self, inputs: Tensor | Mapping[str, Tensor], training: bool = False) -> Tensors:
        if not isinstance(inputs, Mapping):
            return super().call(inputs, training)
        outputs = super().call(inputs, training) if {"images", "features"} & set(inputs) else {}
        rehearsed = {
            name.removeprefix(REHEARSAL): ops.reshape(value, (-1, *value.shape[2:]))
            for name, value in inputs.items()
            if name.startswith(REHEARSAL)
        }
        if rehearsed:
            losses = self.compute_lifter_losses(rehearsed, training)
            self.add_loss(ops.mean(losses["total"]))
            outputs["rehearsal_error_mm"] = ops.mean(losses["error_mm"])
        return outputs

    def compute_lifter_losses(self, simulated: Tensors, training: bool) -> Tensors:
        """Returns `lifting_losses` for the arrays of `rehearsal.rehearse`."""
        labels = self._pad_labels(_with_masks(simulated))
        lifted = self.lifter.decode(self.lifter.encode(labels["observed"]), training)
        return lifting_losses(lifted, labels)

    def _pad_labels(self, labels: Tensors) -> Tensors:
        """Marks the keypoints that `labels` do not cover as unlabelled."""

        def pad_keypoints(array: Tensor) -> Tensor:
            widths = [(0, 0)] * len(array.shape)
            widths[1] = (0, self.config.keypoint_count - array.shape[1])
            return ops.pad(array, widths)

        return labels | {n: pad_keypoints(labels[n]) for n in KEYPOINT_LABELS if n in labels}

    def _get_grid(self, inputs: Tensors) -> int:
        """Returns the number of patches along a side of the crop."""
        size_px = inputs["images"].shape[1] if "images" in inputs else self.config.image_px
        return size_px // self.config.patch_px

    def encode(self, inputs: Tensors, training: bool = False) -> Tensors:
        patches, features = inputs.get("patches"), inputs.get("features")
        grid = self._get_grid(inputs)
        if features is None:
            features = self.backbone(inputs["images"], patches, inputs.get("block_scales"))
        tokens = standardise(self.tokens(features, patches, grid, training))
        centres = ops.convert_to_tensor(patch_centres(grid))
        centres = centres[None] if patches is None else ops.take(centres, patches, axis=0)
        _, log_weights = self.joint_capsules(tokens)
        weights = ops.exp(log_weights)
        at_peak = self._at_peak(log_weights, centres, grid)
        capsules = self.joint_capsules.pool(tokens, at_peak)
        # A capsule's first two numbers are an offset from where it looks, and its third is depth.
        pose_2d = ops.matmul(at_peak, centres) + capsules[..., :2] / grid

        # A second peak, which the position ignores, shows in the scatter of all the weights.
        squares = _patch_distances_squared(pose_2d, centres, grid)
        signs = [
            -ops.sum(weights * log_weights, axis=-1) - 2,
            ops.log(ops.sum(weights * squares, axis=-1) + 0.5) - 1,
            ops.sum(weights * ops.exp(-squares / 4), axis=-1) * 4 - 2,
        ]
        signs = ops.stop_gradient(ops.stack(signs, axis=-1))
        judged = ops.silu(self.judge(ops.concatenate([capsules, 4 * signs], axis=-1)))
        verdicts = self.verdicts(judged)
        miss = LEAST_MISS + TYPICAL_MISS * ops.exp(ops.clip(verdicts[..., 0], -5, 3))
        view_logit = 3 * verdicts[..., 1] + 2.5
        summary = ops.concatenate([ops.mean(tokens, axis=1), ops.mean(judged, axis=1)], axis=-1)
        seen = {
            "seen_2d": pose_2d,
            "depth": DEPTH_PER_VOTE * capsules[..., 2],
            "miss_2d": miss,
            "routing": at_peak,
            "view_logit": view_logit,
            "view_weight": ops.clip(0.5 + view_logit / 2, 0, 1),
            "person_logit": 3 * self.presence(summary)[:, 0] + 2,
        }
        if self.config.predicts_occlusion:
            seen["unoccluded_logit"] = 3 * self.occlusion(judged)[..., 0] + 1.5
        rest = ops.stack([seen["depth"], ops.log(miss), seen["view_weight"]], axis=-1)
        code = seen | self.lifter.encode(ops.stop_gradient(ops.concatenate([pose_2d, rest], -1)))
        labelled = "pose_3d_mm" in inputs
        return code | ({"log_weights": log_weights, "centres": centres} if labelled else {})

    def _at_peak(self, log_weights: Tensor, centres: Tensor, grid: int) -> Tensor:
        """Routing weights about their highest peak. The mean of two lies between two limbs."""
        between = _patch_distances_squared(centres, centres, grid)
        blurred = ops.matmul(ops.exp(log_weights), ops.exp(-0.5 * between / PEAK_BLUR_PATCHES**2))
        # Nearly the highest patch, yet without a jump between two that are nearly as high.
        peak = ops.matmul(ops.softmax(20 * ops.log(blurred + 1e-9)), centres)
        squares = ops.stop_gradient(_patch_distances_squared(peak, centres, grid))
        return ops.softmax(log_weights - 0.5 * squares / PEAK_REACH_PATCHES**2)

    def decode(self, code: Tensors, training: bool = False, masks: Masks = ()) -> Tensors:
        return self._build_outputs(code, self.lifter.decode(code, training, masks))

    def _build_outputs(self, code: Tensors, lifted: Tensors) -> Tensors:
        in_view = code["view_weight"][..., None]
        by_keypoint = lifted | {
            "pose_2d": in_view * code["seen_2d"] + (1 - in_view) * lifted["pose_2d"],
            "miss_2d": code["miss_2d"],
            "routing": code["routing"],
            "in_view": ops.sigmoid(code["view_logit"]),
        }
        if self.config.predicts_occlusion:
            by_keypoint["unoccluded"] = ops.sigmoid(code["unoccluded_logit"])
        outputs = {name: value[:, :JOINT_COUNT] for name, value in by_keypoint.items()}
        if self.config.keypoint_count > JOINT_COUNT:
            outputs |= {KEYPOINT_PREFIX + name: value for name, value in by_keypoint.items()}
        return outputs | {"person_probability": ops.sigmoid(code["person_logit"])}

    def scale_covariance(self, covariance_mm2: Tensor, outputs: Tensors) -> Tensor:
        """Deviations grow by the share of joints out of view: real cuts are the harder."""
        growth = 2 - ops.mean(outputs["in_view"], axis=1, keepdims=True)
        return covariance_mm2 * ops.square(growth)[..., None, None]

    def validation_error_mm(self, batch: Tensors) -> Tensor:
        """The mean of the errors in 3D and in the picture, or the latter where it stands alone."""
        outputs, labels = self(batch["images"]), _with_masks(batch)
        seen = labels["weight_2d"] * labels["in_view"]
        miss = ops.minimum(distances(outputs["pose_2d"], labels["pose_2d"]), GROSS_MISS)
        errors_mm = [TYPICAL_CROP_MM * miss, distances(outputs["pose_3d_mm"], labels["pose_3d_mm"])]
        weights = ops.concatenate([seen, seen * labels["has_3d"]], axis=1)
        return _weighted_mean(ops.concatenate(errors_mm, axis=1), weights, axis=1)[:, 0]

    def add_losses(self, code: Tensors, labels: Tensors, training: bool) -> Tensors:
        lifted = self.lifter.decode(code, training)
        logs = self.compute_losses(code, lifted, labels)
        total = sum(weight * logs.get(f"loss_{task}", 0) for task, weight in LOSS_WEIGHTS.items())
        self.add_loss(total + SEEN_LIFTING_WEIGHT * logs["loss_lifting"])
        return self._build_outputs(code, lifted) | logs

    def compute_losses(self, code: Tensors, lifted: Tensors, labels: Tensors) -> Tensors:
        """Returns the means "loss_TASK" and two errors from `encode`'s and the lifter's results."""
        labels = self._pad_labels(_with_masks(labels))
        person = labels["person"][:, None]
        seen = person * labels["weight_2d"] * labels["in_view"]
        miss = distances(code["seen_2d"], labels["pose_2d"])
        grid = self._get_grid(labels)
        routing = self.routing_loss(code["log_weights"], labels["pose_2d"], code["centres"], grid)
        depth_weight = seen * labels.get("depth_weight", labels["has_3d"])
        depth = labels["depth"] if "depth" in labels else _compute_depth(labels, depth_weight)
        viewing = ops.binary_crossentropy(labels["in_view"], code["view_logit"], from_logits=True)
        losses = {
            "routing": seen * routing,
            # Laplace's likelihood in a plane, which also spends less on hopeless joints.
            "pose_2d": seen * 2 * (miss / code["miss_2d"] + ops.log(code["miss_2d"] / LEAST_MISS)),
            "depth": _depth_loss(code["depth"] - depth, depth_weight),
            "in_view": person * labels["knows_view"] * viewing,
            "presence": ops.binary_crossentropy(
                labels["person"], code["person_logit"], from_logits=True
            ),
        }
        if "unoccluded" in labels:
            losses["occlusion"] = labels["occlusion_weight"] * ops.binary_crossentropy(
                labels["unoccluded"], code["unoccluded_logit"], from_logits=True
            )
        lifting = lifting_losses(lifted, labels)
        losses["lifting"] = person * lifting["total"]
        logs = {f"loss_{task}": ops.mean(loss) for task, loss in losses.items()}
        logs["miss_2d_share"] = _weighted_mean(miss, seen)
        logs["error_mm"] = _weighted_mean(lifting["error_mm"], person * labels["has_3d"])
        return logs


def _patch_distances_squared(points: Tensor, centres: Tensor, grid: int) -> Tensor:
    """[N, points, patches], in patches."""
    return grid**2 * ops.sum(ops.square(points[:, :, None] - centres[:, None]), axis=-1)


def _with_masks(labels: Tensors) -> Tensors:
    """Labels that come without masks are whole."""
    ones = ops.ones_like(labels["pose_2d"][..., 0])
    in_crop = ops.all((labels["pose_2d"] >= 0) & (labels["pose_2d"] <= 1), axis=-1)
    whole = dict.fromkeys(("weight_2d", "has_3d", "knows_view"), ones)
    return whole | {"person": ones[:, 0], "in_view": ops.cast(in_crop, "float32")} | dict(labels)


def _weighted_mean(values: Tensor, weights: Tensor, axis: int | None = None) -> Tensor:
    total = ops.sum(weights, axis, keepdims=axis is not None)
    return ops.sum(weights * values, axis, keepdims=axis is not None) / ops.maximum(total, 1e-6)


def _compute_depth(labels: Tensors, weights: Tensor) -> Tensor:
    """Returns the labelled depth [N, keypoints] as a fraction of the crop."""

    def spread(points: Tensor) -> Tensor:
        centre = _weighted_mean(points, weights[..., None], axis=1)
        return _weighted_mean(distances(points, centre), weights, axis=1)

    crops_per_mm = spread(labels["pose_2d"]) / (spread(labels["pose_3d_mm"][..., :2]) + 1)
    return crops_per_mm * labels["pose_3d_mm"][..., 2]


def _depth_loss(error: Tensor, weights: Tensor) -> Tensor:
    """[N, keypoints]: the depth `error` about its weighted mean, and along each bone."""
    along_bone = take_parents(weights) * ops.abs(error - take_parents(error))
    return weights * (ops.abs(error - _weighted_mean(error, weights, axis=1)) + along_bone) / 2
