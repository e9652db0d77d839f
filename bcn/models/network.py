"""What the pose networks share: their inputs and outputs, and Monte Carlo sampling."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import keras
from keras import ops

from bcn.body.skeleton import JOINT_COUNT, PELVIS
from bcn.core import settings
from bcn.layers import MonteCarloDropout
from bcn.layers.types import Tensor
from bcn.models.augmentation import augment

Tensors = dict[str, Tensor]
Masks = Sequence[Tensor | None]

MIN_DEVIATION_MM = 1e-3
KEYPOINT_PREFIX = "keypoint_"  # of the outputs that have 27 rows where the others have 17


class PoseNetwork(keras.Model):
    """Maps person crops to poses. Subclasses give `encode`, `decode` and `add_losses`.

    Call arguments:
        inputs: RGB crops [N, image_px, image_px, 3] from 0 to 255. Or a dict of them as "images",
            with the labels "pose_3d_mm" and "pose_2d"; then the losses are added by `add_loss`,
            so that `model.compile(optimizer)` and `model.fit(inputs)` train it.

    Returns:
        "pose_3d_mm" [N, 17, 3] in the axes of `config.axes`, and "pose_2d" [N, 17, 2] as a share
        of the crop. With labels, each loss too.
    """

    config_class: ClassVar[type]

    def __init__(self, config: Any, **kwargs: Any) -> None:
        super().__init__(**{"name": "pose_network", **kwargs})
        self.autocast = False
        self.config = config
        self.seed_generator = keras.random.SeedGenerator()

    @property
    def dropouts(self) -> list[MonteCarloDropout]:
        """The layers that sampling switches on, in the order of `decode`'s masks."""
        raise NotImplementedError

    def load_backbone(self) -> None:
        """Fills in whatever weights come pretrained."""

    def encode(self, inputs: Tensors, training: bool = False) -> Tensors:
        """Everything before the first Monte Carlo dropout, from "images" in [0, 1]."""
        raise NotImplementedError

    def decode(self, code: Tensors, training: bool = False, masks: Masks = ()) -> Tensors:
        """The poses, from `encode`'s result."""
        raise NotImplementedError

    def add_losses(self, code: Tensors, labels: Tensors, training: bool) -> Tensors:
        """Decodes, adds the losses, and gives them beside the poses."""
        raise NotImplementedError

    def call(self, inputs: Tensor | Mapping[str, Tensor], training: bool = False) -> Tensors:
        batch = dict(inputs) if isinstance(inputs, Mapping) else {"images": inputs}
        labelled = "pose_3d_mm" in batch
        if "images" in batch:
            if training and labelled and self.config.augments_on_device:
                batch = augment(batch, self.config.axes, self.seed_generator)
            batch["images"] = ops.cast(batch["images"], "float32") * (1 / 255)
        code = self.encode(batch, training)
        return self.add_losses(code, batch, training) if labelled else self.decode(code, training)

    def validation_error_mm(self, batch: Tensors) -> Tensor:
        """[N] for a labelled batch: what the best checkpoint has least of."""
        return ops.mean(distances(self(batch)["pose_3d_mm"], batch["pose_3d_mm"]), axis=-1)

    def draw_masks(self, draws: int | Tensor, seed: int | Tensor) -> list[Tensor | None]:
        """Dropout masks for `sample`: the same ones for the same seed."""
        return [
            layer.draw_masks(draws, seed, index) if layer.rate else None
            for index, layer in enumerate(self.dropouts)
        ]

    def sample(self, inputs: Tensor | Tensors, draws: int | Tensor, masks: Masks) -> Tensors:
        """Poses with dropout off, and beside them Monte Carlo draws. The encoder runs once.

        Args:
            inputs: Crops, as for a call, or a dict for `encode`.

        Returns:
            What a call returns, and "draws_3d_mm" [draws, N, 17, 3], "draws_2d" [draws, N, 17, 2],
            "covariance_mm2" [N, 17, 3, 3] about the pose, which adds any learned covariance to
            that of the draws, and "spread_mm" [N, 17], its root mean square deviation per axis.
            A network with 27 keypoints adds "keypoint_covariance_mm2" [N, 27, 3, 3].
        """
        if not isinstance(inputs, Mapping):
            inputs = {"images": ops.cast(inputs, "float32") * (1 / 255)}
        code = self.encode(dict(inputs))
        outputs = self.decode(code)
        drawn = self.decode({key: _repeat(part, draws) for key, part in code.items()}, masks=masks)
        prefix = KEYPOINT_PREFIX if f"{KEYPOINT_PREFIX}pose_3d_mm" in outputs else ""
        pose_mm, tril_mm = outputs[f"{prefix}pose_3d_mm"], outputs.get(f"{prefix}scale_tril_mm")
        draws_3d_mm = ops.reshape(drawn[f"{prefix}pose_3d_mm"], (-1, draws, pose_mm.shape[1], 3))
        draws_2d = ops.reshape(drawn["pose_2d"], (-1, draws, JOINT_COUNT, 2))
        offsets_mm = ops.transpose(draws_3d_mm - pose_mm[:, None], (0, 2, 1, 3))
        covariance = ops.swapaxes(offsets_mm, -1, -2) @ offsets_mm / ops.cast(draws, "float32")
        if tril_mm is not None:
            covariance += tril_mm @ ops.swapaxes(tril_mm, -1, -2)
        covariance += MIN_DEVIATION_MM**2 * ops.eye(3, dtype="float32")
        covariance = self.scale_covariance(covariance, outputs)
        if prefix:
            outputs[f"{prefix}covariance_mm2"], covariance = covariance, covariance[:, :JOINT_COUNT]
        return outputs | {
            "draws_3d_mm": ops.swapaxes(draws_3d_mm[:, :, :JOINT_COUNT], 0, 1),
            "draws_2d": ops.swapaxes(draws_2d, 0, 1),
            "covariance_mm2": covariance,
            "spread_mm": ops.sqrt(sum(covariance[..., axis, axis] for axis in range(3)) / 3),
        }

    def scale_covariance(self, covariance_mm2: Tensor, outputs: Tensors) -> Tensor:
        """Returns `sample`'s covariance [N, points, 3, 3], adjusted for what a call returned."""
        return covariance_mm2

    def log_variances(self) -> dict[str, float]:
        """Each task's learned s of equation 22."""
        return {
            weight.path.split("/")[-2]: float(ops.convert_to_numpy(weight))
            for weight in self.weights
            if weight.name == "log_variance"
        }

    def get_config(self) -> dict[str, Any]:
        return {"config": settings.to_plain(self.config), "dtype": self.dtype_policy.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(settings.from_plain(cls.config_class, config["config"]), dtype=config["dtype"])


def _repeat(batch: Tensor, times: int | Tensor) -> Tensor:
    copies = ops.ones((1, times, *[1] * (len(batch.shape) - 1)), batch.dtype)
    return ops.reshape(batch[:, None] * copies, (-1, *ops.shape(batch)[1:]))


def from_pelvis(points: Tensor) -> Tensor:
    return points - points[:, PELVIS : PELVIS + 1]


def distances(a: Tensor, b: Tensor) -> Tensor:
    """Between points [..., dim], with a finite gradient where they meet."""
    return ops.sqrt(ops.sum(ops.square(a - b), axis=-1) + 1e-9)
