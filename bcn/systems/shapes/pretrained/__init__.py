"""The capsules that come with bcn. benchmarks/shapes_pretrained.sh makes the files here."""

from pathlib import Path

from bcn.core.runs import Run
from bcn.systems.shapes.config import ShapesConfig
from bcn.systems.shapes.models import ObjectModel, PartModel
from bcn.systems.shapes.training import TASK, Capsules
from bcn.training import checkpoint

FOLDER = Path(__file__).parent


def load() -> Capsules:
    config = Run.load(FOLDER, TASK).config_as(ShapesConfig)
    parts = PartModel(config.parts)
    checkpoint.restore(FOLDER / "parts.npz", checkpoint.weights_of(parts))
    objects = ObjectModel(config.objects, parts)
    checkpoint.restore(FOLDER / "objects.npz", checkpoint.weights_of(objects))
    return Capsules(config, parts, objects)
