"""Building, loading and saving trained pose networks."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import BadZipFile

import keras

from bcn.config import NetworkConfig
from bcn.core import settings
from bcn.core.errors import InputError
from bcn.core.files import atomic, write_json
from bcn.export.saved_model import export_saved_model
from bcn.model_card import CALIBRATION_FILE, DETECTOR_FILE, MODEL_FILE, TRAINED_PART_FILE, ModelCard
from bcn.models import LiftedNetwork, ModernNetwork, PaperNetwork, PoseNetwork, trained_part
from bcn.models.detector import Detector

NETWORKS = {"paper": PaperNetwork, "modern": ModernNetwork, "lifted": LiftedNetwork}


def new_network(config: NetworkConfig) -> PoseNetwork:
    """With random weights, and an empty backbone if it has one."""
    return NETWORKS[config.kind](config)


@dataclass(frozen=True)
class TrainedModel(ModelCard):
    """Only the pretrained model has a `detector`, which holds for its own backbone alone."""

    network: PoseNetwork
    detector: Detector | None = None

    @classmethod
    def load(cls, model: str | Path) -> "TrainedModel":
        """From a run folder, or the word "pretrained"."""
        card = ModelCard.read(model)
        path, detector = card.weights_path, None
        try:
            if path.name == MODEL_FILE:
                network = keras.saving.load_model(path, compile=False)
            else:
                trained_part.load(network := new_network(card.config.network), path)
            if (path := path.with_name(DETECTOR_FILE)).exists():
                (detector := Detector(network.config)).load(path)
        except (InputError, PermissionError):
            raise
        except (
            ValueError,
            OSError,
            KeyError,
            TypeError,
            EOFError,
            BadZipFile,
            zlib.error,
        ) as error:
            raise InputError(f"{path} is damaged. Copy the run again.") from error
        return cls(card.run, card.config, card.calibration, network, detector)

    def save(self) -> None:
        """Writes the Keras file, the calibration and the SavedModel into the run folder."""
        folder = self.run.folder
        with atomic(folder / MODEL_FILE) as partial:
            self.network.save(partial)
        difference_mm = export_saved_model(
            self.network, self.calibration, folder / "saved_model", self.axes_follow_crop
        )
        self._save_calibration(folder)
        print(
            f"Exported {folder / 'saved_model'}, within {difference_mm:.2g} mm of the Keras model."
        )

    def _save_calibration(self, folder: Path) -> None:
        if self.calibration:
            write_json(folder / CALIBRATION_FILE, settings.to_plain(self.calibration))

    def save_trained_part(self, folder: Path) -> None:
        """Writes a small run for a modern network: what training changed, without the backbone."""
        untrained = new_network(self.config.network)
        untrained.load_backbone()
        with atomic(folder / TRAINED_PART_FILE) as partial:
            trained_part.save(self.network, untrained, partial)
        self._save_calibration(folder)
        replace(self.run, folder=folder, dataset=self.run.dataset | {"path": None}).save()


def copy_weights(source: PoseNetwork, target: PoseNetwork) -> None:
    """Copies every weight that both have. `target` may add LoRA or the B matrices, but no more."""
    theirs = {weight.path: weight for weight in source.weights}
    for weight in target.weights:
        other = theirs.pop(weight.path, None)
        if other is not None and other.shape == weight.shape:
            weight.assign(other)
        elif other is not None or not _is_optional(weight, source, target):
            raise InputError(
                f"--init has another network: {weight.path} differs. Use its --preset."
            )
    if any(weight.name == "up" for weight in theirs.values()):
        raise InputError("--init adapted its backbone. Set network.lora_rank to the same rank.")


def _is_optional(weight: keras.Variable, source: PoseNetwork, target: PoseNetwork) -> bool:
    takes_over_a_head = (source.config.kind, target.config.kind) == ("modern", "lifted")
    return takes_over_a_head or weight.name in ("down", "up", "b", "log_variance")
