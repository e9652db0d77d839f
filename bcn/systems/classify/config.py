"""The classifier's settings and presets."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from bcn.core.recipe import Recipe


@dataclass(frozen=True)
class Network:
    """A backbone, then primary, convolutional, dense and class capsules.

    Attributes:
        backbone: "resnet" is a stem and stages of basic blocks. "simple" is one convolution.
        stem_width, stem_stride: Of the first convolution.
        stages: The width and number of blocks of each. All but the first halve the resolution.
        primary_types: Primary capsules at each position.
        conv_capsules: The types and stride of each 3x3 capsule layer.
        dense_capsules: The size of each fully connected layer below the classes.
        dim: Entries of every pose; a square number for matrix poses.
    """

    backbone: Literal["resnet", "simple"] = "resnet"
    stem_width: PositiveInt = 32
    stem_stride: PositiveInt = 2
    stages: tuple[tuple[PositiveInt, PositiveInt], ...] = ((32, 1), (64, 1))
    primary_types: PositiveInt = 8
    conv_capsules: tuple[tuple[PositiveInt, PositiveInt], ...] = ((8, 2),)
    dense_capsules: tuple[PositiveInt, ...] = ()
    dim: PositiveInt = 16
    pose: Literal["matrix", "vector"] = "matrix"
    iterations: Annotated[int, Field(ge=1, le=20)] = 2
    schedule: Literal["concurrent", "sequential"] = "concurrent"
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0

    def __post_init__(self) -> None:
        if self.pose == "matrix" and math.isqrt(self.dim) ** 2 != self.dim:
            raise ValueError(
                f"A matrix pose cannot have {self.dim} entries. Use a square, or vector poses."
            )


_RECIPE = Recipe(
    epochs=6,
    batch_size=64,
    learning_rate=4e-3,
    schedule="cosine",
    warmup=0.05,
    weight_decay=0.05,
    xla=True,
    validations=6,
)


@dataclass(frozen=True)
class ClassifyConfig:
    """A network, with how it is trained.

    Attributes:
        image_size_px: Images in class folders are cropped and scaled to this square.
        shift_px: Training images move by up to this much each way.
        flip: Whether half the training images are mirrored.
    """

    network: Network = Network()
    recipe: Recipe = _RECIPE
    image_size_px: Annotated[int, Field(ge=4, le=1024)] = 32
    shift_px: Annotated[NonNegativeInt, Field(le=256)] = 1
    flip: bool = False


_CIFAR10 = ClassifyConfig(
    Network(
        stem_width=64,
        stem_stride=1,
        stages=((64, 3), (128, 4)),
        primary_types=32,
        conv_capsules=((32, 2), (32, 1)),
    ),
    Recipe(
        epochs=350,
        batch_size=128,
        optimizer="sgd",
        learning_rate=0.1,
        schedule="steps",
        milestones=(150 / 350, 250 / 350),
        l2=5e-4,
        validations=350,
    ),
    shift_px=4,
    flip=True,
)

PRESETS = {
    "small": ClassifyConfig(),
    "cifar10": _CIFAR10,
    "cifar100": replace(_CIFAR10, network=replace(_CIFAR10.network, dim=36, dense_capsules=(20,))),
}
