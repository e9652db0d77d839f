"""Makes pretrained weights the shipped model: it is the only writer of bcn/pretrained's weights.

python -m release.ship WEIGHTS_DIRECTORY DATA_DIRECTORY FOOTAGE_DIRECTORY [--images N]

It trains the detector's confirmation on DATA_DIRECTORY/validation, exports the model in int8, and
calibrates that export's radii on the footage.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bcn import Predictor
from bcn.backend import start_tensorflow
from bcn.config import PoseConfig, preset
from bcn.core import settings
from bcn.core.runs import Run
from bcn.model_card import DETECTOR_FILE, TASK, ModelCard
from bcn.prediction.model import PRETRAINED, PRETRAINED_FOLDER
from bcn.prediction.runtimes import SHIPPED_MODEL
from benchmarks.footage import CONDITIONS, Evidence, Footage, run_trial
from release.recipe import STUDENT_CONFIG
from release.weights import load_weights

if TYPE_CHECKING:
    from bcn.trained import TrainedModel

TRAINED_ON = "rendered people, COCO and other photographs (not Human3.6M)"
# What `--init pretrained` starts from. `release.recipe` has the recipe that made the weights.
FINE_TUNING_CONFIG: PoseConfig = replace(
    preset("modern"), network=replace(STUDENT_CONFIG, adapted_blocks=8, kept_patches=0.42)
)


def load_pretrained(weights_directory: Path) -> "TrainedModel":
    """Returns the model that `release.pretrain` saved, with the last model's calibration."""
    from bcn.models import LiftedNetwork
    from bcn.models.detector import Detector
    from bcn.trained import TrainedModel

    previous, weights = ModelCard.read(PRETRAINED), load_weights(weights_directory)
    network, detector = LiftedNetwork(FINE_TUNING_CONFIG.network), Detector(STUDENT_CONFIG)
    for weight in (*network.weights, *detector.weights):
        weight.assign(weights[weight.path])
    dataset = previous.run.dataset | {"name": TRAINED_ON}
    run = Run(PRETRAINED_FOLDER, TASK, settings.to_plain(FINE_TUNING_CONFIG), dataset)
    return TrainedModel(run, FINE_TUNING_CONFIG, previous.calibration, network, detector)


def write_package(model: "TrainedModel") -> None:
    """Stores `model`, and exports what was stored, so that the two agree after rounding."""
    from bcn.export.convert import export
    from bcn.trained import TrainedModel

    model.save_trained_part(PRETRAINED_FOLDER)
    model.detector.save(PRETRAINED_FOLDER / DETECTOR_FILE)
    stored = TrainedModel.load(PRETRAINED)
    export(stored.network, stored.info, SHIPPED_MODEL, True, detector=stored.detector)


def calibrate(model: "TrainedModel", footage: Footage) -> "TrainedModel":
    """Returns `model`, calibrated on what the package's present export predicts."""
    predictor = Predictor()
    trials = [run_trial(footage, predictor, condition) for condition in CONDITIONS]
    evidence = Evidence(footage, trials, predictor.info.calibration)
    source = (
        f"{len(footage.frames)} real frames of {len(set(footage.people))} people, whole, turned "
        f"and cut off; {len(footage.joints)} limb joints"
    )
    calibration = evidence.calibrate(np.full(len(evidence.errors), True), source)
    return replace(model, calibration=calibration)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("weights_directory", "data_directory", "footage_directory"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--images", type=int, default=1000, help="to train the confirmation on")
    args = parser.parse_args()
    start_tensorflow()
    from release.train_confirmation import train_confirmation

    model = load_pretrained(args.weights_directory)
    train_confirmation(model.network, model.detector, args.data_directory, args.images)
    write_package(model)
    write_package(calibrate(model, Footage(args.footage_directory)))


if __name__ == "__main__":
    main()
