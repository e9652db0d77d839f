"""The networks, batches and learning rates of pretraining."""

from dataclasses import dataclass, replace
from typing import Literal

from bcn.config import LiftedConfig

PATCH_PX = 14
STUDENT_CONFIG = LiftedConfig(adapted_blocks=12, keypoint_count=27, predicts_occlusion=True)
TEACHER_CONFIG = replace(
    STUDENT_CONFIG,
    image_px=224,
    backbone_width=768,
    backbone_heads=12,
    width=384,
    heads=6,
    blocks=3,
)


@dataclass(frozen=True)
class BatchSpec:
    """One kind of batch, which is compiled once.

    Attributes:
        task: "pose" has crops of people, "detection" has views with every person labelled, and
            "lifting" has simulated keypoints and no images.
        grid: The number of patches along each side of an image.
        patch_count: The number of those that the network reads.
    """

    task: Literal["pose", "detection", "lifting"]
    size: int
    grid: int = 0
    patch_count: int = 0

    @property
    def image_px(self) -> int:
        return self.grid * PATCH_PX

    def __str__(self) -> str:
        return f"{self.task}-{self.grid}-{self.patch_count}"


@dataclass(frozen=True)
class Stage:
    """The training of one network.

    Attributes:
        steps: The batches whose gradients each step sums. This sequence repeats.
        mixture: The fraction of the crops that each source supplies.
        head_rate: The peak learning rate outside the backbone.
        backbone_rate: That of the backbone's last block, relative to the size of each weight.
        rate_decay: The factor by which that rate falls from one block to the one before it.
        drop_rate: The probability that training skips the last block; earlier ones, less often.
    """

    steps: tuple[tuple[BatchSpec, ...], ...]
    mixture: dict[str, float]
    head_rate: float
    backbone_rate: float
    rate_decay: float
    drop_rate: float

    @property
    def specs(self) -> list[BatchSpec]:
        return list(dict.fromkeys(spec for step in self.steps for spec in step))


TEACHER_STAGE = Stage(
    steps=((BatchSpec("pose", 160, 16, 127), BatchSpec("pose", 48, 16, 256)),),
    mixture={"render": 0.27, "coco": 0.37, "feet": 0.22, "sports": 0.12, "empty": 0.02},
    head_rate=6e-4,
    backbone_rate=4e-3,
    rate_decay=0.85,
    drop_rate=0.15,
)

# With the class token, each patch count but a whole grid's gives a multiple of eight tokens.
_TRACKED, _BOXED = BatchSpec("pose", 192, 14, 71), BatchSpec("pose", 128, 14, 111)
_WHOLE = BatchSpec("pose", 64, 14, 196)
_LARGE, _SMALL = BatchSpec("pose", 96, 18, 143), BatchSpec("pose", 160, 10, 47)
_TILES, _CLOSE_VIEWS = BatchSpec("detection", 32, 14, 196), BatchSpec("detection", 48, 14, 87)
_LIFTING = BatchSpec("lifting", 768)
STUDENT_STAGE = Stage(
    steps=(
        (_TRACKED, _LARGE, _TILES, _LIFTING),
        (_BOXED, _SMALL, _WHOLE, _LIFTING),
        (_TRACKED, _BOXED, _CLOSE_VIEWS, _LIFTING),
    ),
    mixture={"render": 0.21, "coco": 0.38, "feet": 0.17, "sports": 0.11, "unlabelled": 0.11}
    | {"empty": 0.02},
    head_rate=5e-4,
    backbone_rate=6e-3,
    rate_decay=0.87,
    drop_rate=0.1,
)
