"""The settings and presets of geometric capsules."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from bcn.core.recipe import Recipe

Angle = Annotated[float, Field(ge=0, le=180)]
Width = Annotated[int, Field(ge=2)]


@dataclass(frozen=True)
class Setting:
    """How an object capsule is inferred.

    Attributes:
        views: Viewpoints on each draw; the lecture's K.
        angle_deg: The greatest random turn of a viewpoint; the lecture's θ.
        steps: Corrections of each viewpoint.
        draws: Independent splits of the cloud into parts.
    """

    views: int
    angle_deg: float
    steps: int
    draws: int = 1


LECTURE_SETTINGS = {
    "A": Setting(1, 45, 1),
    "B": Setting(2, 45, 1),
    "C": Setting(4, 45, 1),
    "D": Setting(4, 180, 1),
    "E": Setting(4, 180, 3),
}


@dataclass(frozen=True)
class Parts:
    """See `PointsToParts`. Each draw takes `points` of a cloud's points, to make `count` parts."""

    points: PositiveInt = 512
    count: Annotated[int, Field(ge=3, le=256)] = 16
    features: PositiveInt = 16
    rounds: PositiveInt = 2
    sigma: PositiveFloat = 0.1
    neighbours: PositiveInt | None = 64
    grid: PositiveInt = 4
    width: Width = 64
    views: PositiveInt = 2
    angle_deg: Angle = 45


@dataclass(frozen=True)
class Objects:
    """See `PartsToObject`.

    Attributes:
        votes: "rotations" is the lecture's form. "axes" uses `AxesAgreement` instead.
        start: "principal" views the parts from their principal axes, with each choice of signs in
            turn. "random" starts from a random rotation.
        angles_deg: Each training shape gets one of these as its greatest random turn. Inference
            beyond the lecture's settings uses the first.
        draws: Draws of parts from each half of a cloud that vote in a training step.
        stored_draws: How many are made beforehand, to choose those from.
        grid: The side of a decoded patch in the reconstruction loss.
        pose_weight: Of the loss on the two halves' disagreement about the rotation.
        contrast_weight: Of the loss for mistaking another shape's feature for the other half's.
    """

    features: PositiveInt = 32
    width: Width = 128
    votes: Literal["rotations", "axes"] = "rotations"
    start: Literal["principal", "random"] = "principal"
    views: PositiveInt = 4
    angles_deg: Annotated[tuple[Angle, ...], Field(min_length=1)] = (0, 0, 0, 45, 45, 180)
    steps: PositiveInt = 2
    draws: PositiveInt = 2
    stored_draws: PositiveInt = 4
    grid: PositiveInt = 2
    pose_weight: NonNegativeFloat = 1.0
    contrast_weight: NonNegativeFloat = 0.2

    def __post_init__(self) -> None:
        if self.draws > self.stored_draws:
            raise ValueError("objects.draws is above objects.stored_draws. Raise the second.")


_RECIPE = Recipe(
    steps=12000,
    learning_rate=3e-3,
    schedule="cosine",
    warmup=0.02,
    clip_norm=1.0,
    precision="float32",
    xla=True,
)
_PART_RECIPE = replace(_RECIPE, steps=2500, batch_size=8, validations=5)


@dataclass(frozen=True)
class ShapesConfig:
    """The part layer trains by `part_recipe` and is frozen. Then the object layer, by `recipe`."""

    parts: Parts = Parts()
    objects: Objects = Objects()
    part_recipe: Recipe = _PART_RECIPE
    recipe: Recipe = _RECIPE
    procedural_shapes: Annotated[int, Field(ge=2, le=200_000)] = 4800
    varied_shapes: bool = False

    def __post_init__(self) -> None:
        if {self.recipe.precision, self.part_recipe.precision} != {"float32"}:
            raise ValueError("Poses need float32. Leave the precision as it is.")

    def settings(self, draws: int) -> dict[str, Setting]:
        """The lecture's settings, then the run's own with 1, 4, 16, ... `draws` draws."""
        own = Setting(self.objects.views, self.objects.angles_deg[0], self.objects.steps)
        counts = [4**power for power in range(draws.bit_length()) if 4**power < draws]
        return LECTURE_SETTINGS | {f"own x{n}": replace(own, draws=n) for n in (*counts, draws)}


_PAPER_RECIPE = Recipe(steps=100_000, learning_rate=1e-3, precision="float32")

PRESETS = {
    "small": ShapesConfig(),
    "scans": ShapesConfig(
        objects=Objects(votes="axes", steps=1, draws=3),
        recipe=replace(_RECIPE, steps=8000, optimizer="soap", xla=False, validations=4),
        varied_shapes=True,
    ),
    "paper": ShapesConfig(
        Parts(points=2048, rounds=3, neighbours=None, grid=11, width=128, views=4),
        Objects(
            features=1024,
            width=1024,
            start="random",
            angles_deg=(180,),
            steps=3,
            draws=1,
            stored_draws=2,
            grid=11,
            pose_weight=0,
            contrast_weight=0,
        ),
        _PAPER_RECIPE,
        replace(_PAPER_RECIPE, learning_rate=1e-4),
    ),
}
