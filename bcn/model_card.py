"""What is known about a trained model without loading it, and so without TensorFlow."""

from dataclasses import dataclass
from pathlib import Path

from bcn.config import PoseConfig, preset
from bcn.core import settings
from bcn.core.errors import InputError
from bcn.core.files import read_json
from bcn.core.runs import Run
from bcn.prediction.calibration import Calibration
from bcn.prediction.model import PRETRAINED, PRETRAINED_FOLDER, ModelInfo

TASK = "pose"

MODEL_FILE = "model.keras"
TRAINED_PART_FILE = "trained_part.npz"
DETECTOR_FILE = "detector.npz"
CALIBRATION_FILE = "calibration.json"


@dataclass(frozen=True)
class ModelCard:
    run: Run
    config: PoseConfig
    calibration: Calibration | None

    @classmethod
    def read(cls, model: str | Path) -> "ModelCard":
        """From a run folder, or the word "pretrained"."""
        folder = PRETRAINED_FOLDER if str(model) == PRETRAINED else Path(model)
        run = Run.load(folder, TASK)
        if not any((folder / name).exists() for name in (MODEL_FILE, TRAINED_PART_FILE)):
            raise InputError(f"{folder} has not finished training. Repeat its command to resume.")
        path = folder / CALIBRATION_FILE
        calibration = settings.from_plain(Calibration, read_json(path)) if path.exists() else None
        return cls(run, run.config_as(PoseConfig), calibration)

    @property
    def info(self) -> ModelInfo:
        network = self.config.network
        return ModelInfo(
            network.image_px,
            network.axes,
            network.finds_people,
            self.axes_follow_crop,
            self.calibration,
            self.trained_on,
        )

    @property
    def weights_path(self) -> Path:
        whole = self.run.folder / MODEL_FILE
        return whole if whole.exists() else self.run.folder / TRAINED_PART_FILE

    @property
    def is_pretrained(self) -> bool:
        return self.run.folder == PRETRAINED_FOLDER

    @property
    def axes_follow_crop(self) -> bool:
        """Whether it learned camera axes whose z passes through the person."""
        return self.run.dataset["axes_follow_crop"] and self.config.network.axes == "camera"

    @property
    def trained_on(self) -> str:
        start = f", starting from {self.config.init}" if self.config.init else ""
        return self.run.dataset["name"] + start

    def describe(self) -> str:
        """The preset, and each setting that differs from it but for the seed."""
        usual = settings.flatten(settings.to_plain(preset(self.config.preset, self.config.variant)))
        changes = [
            f"{name}={value}"
            for name, value in settings.flatten(settings.to_plain(self.config)).items()
            if value != usual.get(name)
            and name not in ("init", "recipe.seed", "recipe.checkpoint_seconds")
        ]
        return f"the {self.config.preset} preset" + (
            f" with {', '.join(changes)}" if changes else ""
        )

    @property
    def trained_subjects(self) -> list[str]:
        return self.run.dataset["trained_subjects"]
