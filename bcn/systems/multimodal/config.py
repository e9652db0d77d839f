"""The settings and presets of multimodal routing."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from bcn.core.recipe import Recipe

Rate = Annotated[float, Field(ge=0, lt=1)]
Method = Literal["routing", "no-routing", "linear"]

_RECIPE = Recipe(
    steps=1500,
    batch_size=64,
    learning_rate=2e-3,
    schedule="cosine",
    warmup=0.05,
    l2=1e-4,
    clip_norm=1.0,
    precision="float32",
    xla=True,
)


@dataclass(frozen=True)
class MultimodalConfig:
    """A model, with how it is trained.

    Attributes:
        method: "no-routing" keeps the couplings uniform. "linear" sums an affine map of each
            encoding, with no presence and no concepts.
        width: Of the encoders.
        depth, heads: Of the Transformers, which are used if any modality is a sequence.
        dim: Entries of a feature, and of a concept.
        dropout: On the concepts.
        input_dropout: On the inputs.
        trimodal_penalty: Weight of a loss on the size of the trimodal contributions. That encoder
            can learn whatever a pair's can, and would otherwise take much of the pair's credit.
    """

    method: Method = "routing"
    width: PositiveInt = 64
    depth: PositiveInt = 1
    heads: PositiveInt = 4
    dim: PositiveInt = 16
    iterations: Annotated[int, Field(ge=1, le=20)] = 1
    dropout: Rate = 0.5
    input_dropout: Rate = 0.2
    trimodal_penalty: NonNegativeFloat = 0.05
    recipe: Recipe = _RECIPE

    def __post_init__(self) -> None:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width is {self.width}. Make it even, and a multiple of heads.")


PRESETS = {
    "small": MultimodalConfig(),
    "paper": MultimodalConfig(
        width=200,
        depth=7,
        heads=20,
        dim=64,
        input_dropout=0,
        trimodal_penalty=0,
        recipe=Recipe(
            epochs=20,
            learning_rate=1e-4,
            l2=1e-4,
            clip_norm=1.0,
            precision="float32",
            validations=20,
        ),
    ),
}
