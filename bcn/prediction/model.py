"""All that prediction needs of a model: an engine, and a few facts about it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bcn.body.geometry import Axes
from bcn.prediction.calibration import Calibration

PRETRAINED = "pretrained"
PRETRAINED_FOLDER = Path(__file__).parents[1] / "pretrained"

# From uint8 RGB crops [N, size, size, 3] to the arrays of `export.outputs.frozen_function`. That of
# the pretrained model also takes the patches to look at. Any thread may call it at any time.
Engine = Callable[..., dict[str, np.ndarray]]
GRID = 14  # the pretrained model's patches along each side of a crop


@dataclass(frozen=True)
class ModelInfo:
    """ONNX and LiteRT exports keep this in the JSON file beside them, under "model".

    Attributes:
        image_px: The side of a crop.
        finds_people: Whether it can tell that nobody is there, and copes with a loose crop.
        axes_follow_crop: Whether it learned camera axes whose z passes through the person.
    """

    image_px: int
    axes: Axes
    finds_people: bool
    axes_follow_crop: bool = False
    calibration: Calibration | None = None
    trained_on: str = ""

    @classmethod
    def from_plain(cls, fields: dict[str, Any]) -> "ModelInfo":
        calibration = fields["calibration"] and Calibration(**fields["calibration"])
        return replace(cls(**fields), calibration=calibration)

    @property
    def error_bar(self) -> str:
        """The attribute of `Pose` that it fills. Only a calibrated spread is called a radius."""
        return "radius_mm" if self.calibration else "spread_mm"


@dataclass(frozen=True)
class Model:
    """An engine with its facts.

    Attributes:
        fingerprint: A text that changes whenever the engine's answers might.
        lone_engine: Gives the same answers, and is quicker while nothing else is being computed.
    """

    engine: Engine
    info: ModelInfo
    fingerprint: str = ""
    lone_engine: Engine | None = None


def description_path(export: Path) -> Path:
    return export.with_name(f"{export.name}.json")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
