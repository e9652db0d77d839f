"""How a model is trained, whatever the model."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt


@dataclass(frozen=True)
class Recipe:
    """Optimiser, schedule and numerics.

    Attributes:
        steps: The length of training, in steps of the full batch size.
        epochs: The length instead, where `steps` is None.
        batch_size: Over all devices together.
        batch_growth: The paper's schedule: start at 1, and multiply by 10 at each plateau of the
            training loss, up to `batch_size`. The number of samples seen stays the same.
        plateau_steps: A plateau is this many steps whose mean loss is no lower than the last.
        optimizer: Adam (epsilon 1e-8), SGD with momentum 0.9, or SOAP, which is Adam in the
            eigenbasis of each matrix's gradients.
        backbone_rate: If given, a backbone's weight learns at the learning rate times this times
            its own root mean square. Its tensors differ in size a hundredfold.
        schedule: "steps" multiplies the rate by 0.1 at each of `milestones`.
        milestones: Shares of the whole training.
        warmup: The share of training over which the rate rises from zero.
        l2: Adds `l2 * w` to the gradient of every weight w.
        weight_decay: Shrinks every matrix by `rate * weight_decay` each step, as AdamW does.
        clip_norm: The greatest global norm of the gradient.
        precision: "auto" is bfloat16 on hardware that has it.
        xla: None compiles on a GPU and not on a CPU.
        validations: How often in the whole training to validate, where there is data for that.
        checkpoint_seconds: The time between checkpoints.
    """

    steps: PositiveInt | None = None
    epochs: PositiveFloat = 1.0
    batch_size: Annotated[int, Field(gt=0, le=65536)] = 32
    batch_growth: bool = False
    plateau_steps: PositiveInt = 5000
    optimizer: Literal["adam", "sgd", "soap"] = "adam"
    learning_rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1e-3
    backbone_rate: PositiveFloat | None = None
    schedule: Literal["constant", "cosine", "steps"] = "constant"
    milestones: tuple[float, ...] = ()
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.0
    l2: NonNegativeFloat = 0.0
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat | None = None
    seed: Annotated[NonNegativeInt, Field(lt=2**31)] = 0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    xla: bool | None = None
    validations: PositiveInt = 10
    checkpoint_seconds: NonNegativeFloat = 600.0

    def total_samples(self, example_count: int) -> int:
        steps = self.steps or math.ceil(self.epochs * example_count / self.batch_size)
        return steps * self.batch_size

    def rate_at(self, progress: float) -> float:
        """The learning rate when a share `progress` of training is done."""
        rate = self.learning_rate * (min(1.0, progress / self.warmup) if self.warmup else 1.0)
        if self.schedule == "cosine":
            return rate * (1 + math.cos(math.pi * progress)) / 2
        if self.schedule == "steps":
            return rate * 0.1 ** sum(progress >= milestone for milestone in self.milestones)
        return rate
