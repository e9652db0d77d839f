"""What a pose run is made of, and the three presets."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal, get_args

from pydantic import AliasChoices, Field, NonNegativeInt, PositiveInt

from bcn.body.geometry import Axes
from bcn.core.recipe import Recipe

Rate = Annotated[float, Field(ge=0, lt=1)]
Side = Annotated[int, Field(gt=0, le=1024)]
Variant = Literal["I", "II", "III"]
Part = Literal["backbone", "head", "capsules", "lifter"]
VARIANTS: tuple[Variant, ...] = ("I", "II", "III")

# Runs and .keras files of format 1 call the axes "frame".
_ONCE_FRAME = Field(validation_alias=AliasChoices("axes", "frame"))


@dataclass(frozen=True)
class PaperConfig:
    """The paper's network. The defaults are the authors' variant III.

    Attributes:
        channels: Of each residual block, which halves the image.
        share_routing: Sum routing logits over the batch in training, as the authors' code does.
        prior: Whether B and the B A prior exist.
        mask_radius_px: A joint's heat map is a square that reaches this far each way.
    """

    finds_people: ClassVar[bool] = False
    takes_partial_labels: ClassVar[bool] = False
    has_frozen_backbone: ClassVar[bool] = False
    keypoint_count: ClassVar[int] = 17

    kind: Literal["paper"] = "paper"
    axes: Annotated[Axes, _ONCE_FRAME] = "body"
    augment: bool = True
    image_px: Side = 256
    kernel_px: PositiveInt = 9
    channels: tuple[PositiveInt, ...] = (32, 64, 128, 16)
    capsule_dim: PositiveInt = 8
    vote_dim: PositiveInt = 16
    routing: Literal["agreement", "attention"] = "agreement"
    routing_iterations: PositiveInt = 3
    share_routing: bool = False
    capsule_dropout: Rate = 0.3
    prior: bool = True
    head_widths: tuple[PositiveInt, ...] = (1024, 2048)
    head_dropout: Rate = 0.15
    mask_radius_px: NonNegativeInt = 5

    def __post_init__(self) -> None:
        multiple = 2 ** max(2, len(self.channels))
        if not self.channels or self.image_px % multiple:
            raise ValueError(f"network.image_px must be a multiple of {multiple}.")
        features = (self.image_px >> len(self.channels)) ** 2 * self.channels[-1]
        if features % self.capsule_dim:
            raise ValueError(
                f"network.capsule_dim must divide the last block's {features} numbers."
            )

    @property
    def augments_on_device(self) -> bool:
        return self.augment

    def as_variant(self, variant: Variant) -> "PaperConfig":
        head_dropout = self.head_dropout if variant == "III" else 0.0
        return replace(self, prior=variant != "I", head_dropout=head_dropout)


@dataclass(frozen=True)
class PatchConfig:
    """A pretrained vision transformer under joint capsules. The defaults suit DINOv2-small.

    Attributes:
        taps: The backbone's blocks, counted from 1, whose outputs the head reads.
        lora_rank: Of the trained change to each dense layer of the backbone's blocks that do
            not learn whole. 0 freezes them.
        feature_dropout: The share of the backbone's channels that training hides.
    """

    finds_people: ClassVar[bool] = True

    axes: Annotated[Literal["camera"], _ONCE_FRAME] = "camera"
    augment: bool = True
    image_px: Side = 196
    patch_px: PositiveInt = 14
    backbone_width: PositiveInt = 384
    backbone_heads: PositiveInt = 6
    taps: tuple[PositiveInt, ...] = (6, 9, 12)
    lora_rank: NonNegativeInt = 0
    feature_dropout: Rate = 0.1
    width: PositiveInt = 192
    heads: PositiveInt = 3
    blocks: NonNegativeInt = 2
    capsule_dim: Annotated[int, Field(gt=3)] = 32
    routing_iterations: PositiveInt = 1
    lifting_width: PositiveInt = 512
    dropout: Rate = 0.1

    def __post_init__(self) -> None:
        if self.image_px % self.patch_px:
            raise ValueError(f"network.image_px must be a multiple of {self.patch_px}.")
        if self.width % self.heads or not self.taps:
            raise ValueError("network.heads must divide network.width, and taps may not be empty.")

    @property
    def block_ranks(self) -> list[int | None]:
        """For each block of the backbone, the rank of what it learns; None if it learns whole."""
        return [self.lora_rank] * max(self.taps)


@dataclass(frozen=True)
class ModernConfig(PatchConfig):
    """The network that lifts its capsules to 3D whole."""

    takes_partial_labels: ClassVar[bool] = False
    keypoint_count: ClassVar[int] = 17

    kind: Literal["modern"] = "modern"

    @property
    def has_frozen_backbone(self) -> bool:
        return not self.lora_rank

    @property
    def augments_on_device(self) -> bool:
        return self.augment


@dataclass(frozen=True)
class LiftedConfig(PatchConfig):
    """The network that finds joints in the picture, and then lifts them.

    Attributes:
        adapted_blocks: So many of the backbone's last blocks learn whole.
        learns: The parts that training changes. With only "lifter" it reads no images.
        kept_patches: The share of patches, those nearest the person, that most steps look at.
        rehearsals: For each image, the poses without one that the lifter also learns from.
        keypoint_count: 17 for the joints alone, or 27 with the eyes, ears, toes and heels.
        predicts_occlusion: Whether it also tells which keypoints something hides.
    """

    takes_partial_labels: ClassVar[bool] = True
    has_frozen_backbone: ClassVar[bool] = False
    augments_on_device: ClassVar[bool] = False

    kind: Literal["lifted"] = "lifted"
    feature_dropout: Rate = 0.0
    blocks: NonNegativeInt = 4
    adapted_blocks: NonNegativeInt = 8
    lifter_blocks: NonNegativeInt = 4
    learns: Annotated[tuple[Part, ...], Field(min_length=1)] = get_args(Part)
    kept_patches: Annotated[float, Field(gt=0, le=1)] = 0.51
    rehearsals: NonNegativeInt = 16
    keypoint_count: Literal[17, 27] = 17
    predicts_occlusion: bool = False

    @property
    def block_ranks(self) -> list[int | None]:
        first = max(self.taps) - self.adapted_blocks
        return [None if index >= first else self.lora_rank for index in range(max(self.taps))]


NetworkConfig = PaperConfig | ModernConfig | LiftedConfig


@dataclass(frozen=True)
class PoseConfig:
    """Everything that decides what a run learns, apart from its data.

    Attributes:
        protocol: Whose training subjects to use, on data with Human3.6M's subjects.
        init: A run to take the first weights from, or "pretrained".
        cache_features: Compute a frozen backbone's features once, and train without augmentation.
    """

    preset: str
    variant: Variant
    network: Annotated[NetworkConfig, Field(discriminator="kind")]
    recipe: Recipe
    protocol: Literal[1, 2, 3] = 1
    init: str | None = None
    cache_features: bool = False

    def __post_init__(self) -> None:
        if self.cache_features and not self.network.has_frozen_backbone:
            raise ValueError("Only a frozen backbone can be cached. Set cache_features=false.")


def preset(name: str, variant: Variant = "III", gpu: bool = False) -> PoseConfig:
    """One of "paper", "demo" and "modern". The last trains for longer on a `gpu`."""
    if name == "modern":
        recipe = Recipe(
            steps=20_000 if gpu else 2000,
            batch_size=128 if gpu else 24,
            optimizer="soap",
            learning_rate=6e-4,
            backbone_rate=4.0,
            schedule="cosine",
            warmup=0.02,
            clip_norm=20.0,
        )
        return PoseConfig(name, "III", LiftedConfig(), recipe)
    if name == "paper":
        recipe = Recipe(epochs=50, batch_size=20, learning_rate=1e-5)
        return PoseConfig(name, variant, PaperConfig().as_variant(variant), recipe)
    small = PaperConfig(
        image_px=64,
        kernel_px=5,
        channels=(16, 32, 64, 32),
        head_widths=(256, 512),
        mask_radius_px=2,
    )
    recipe = Recipe(steps=3500, batch_size=32, learning_rate=2e-3, schedule="cosine", warmup=0.03)
    return PoseConfig(name, variant, small.as_variant(variant), recipe)


def first_modern_preset(gpu: bool = False) -> PoseConfig:
    """What "modern" stood for in runs of format 1, whose network alone can cache its features."""
    recipe = Recipe(
        epochs=8,
        batch_size=128 if gpu else 32,
        schedule="cosine",
        warmup=0.03,
        weight_decay=0.05,
        clip_norm=5.0,
        validations=20,
    )
    network = ModernConfig(lora_rank=16 if gpu else 0)
    return PoseConfig("modern", "III", network, recipe, cache_features=not gpu)
