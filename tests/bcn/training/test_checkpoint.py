from dataclasses import replace

import keras
import numpy as np
import pytest

from bcn.core.errors import InputError
from bcn.models import ModernNetwork, PaperNetwork
from bcn.systems.classify.config import ClassifyConfig
from bcn.systems.classify.model import Classifier
from bcn.systems.multimodal.config import MultimodalConfig
from bcn.systems.multimodal.model import MultimodalModel
from bcn.systems.shapes.config import Objects, Parts
from bcn.systems.shapes.models import ObjectModel, PartModel
from bcn.training import checkpoint
from tests.bcn import toys

MODELS = {
    "paper": lambda: PaperNetwork(toys.PAPER),
    "attention": lambda: PaperNetwork(replace(toys.PAPER, routing="attention")),
    "modern": lambda: ModernNetwork(replace(toys.MODERN, lora_rank=2)),
    "classify": lambda: Classifier(ClassifyConfig(), (16, 16, 1), 3, [0], [1]),
    "vectors": lambda: MultimodalModel(MultimodalConfig(), {"a": [2], "b": [3]}, "emotions", 2),
    "sequences": lambda: MultimodalModel(MultimodalConfig(), {"a": [2], "b": [4, 3]}, "pairs", 2),
    "parts": lambda: PartModel(Parts()),
    "objects": lambda: ObjectModel(Objects(), PartModel(Parts())),
}


@pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)
def test_every_weight_has_a_name_of_its_own_whatever_was_built_before(build):
    first, second = build(), build()
    names = list(checkpoint.weights_of(first))
    assert names == list(checkpoint.weights_of(second))
    assert len(names) == len(first.weights)
    assert not [name for name in names if "unnamed" in name]


def model_with(**values):
    model = keras.Model()
    for name, value in values.items():
        setattr(model, name, model.add_weight(np.shape(value), keras.initializers.Constant(value)))
    return model


def test_weights_may_be_added_and_reordered_but_none_is_lost(tmp_path):
    path = tmp_path / "latest.npz"
    checkpoint.save(path, checkpoint.weights_of(model_with(a=1, b=2)), {"step": 7})
    later = model_with(new=5, b=0, a=0)
    assert checkpoint.restore(path, checkpoint.weights_of(later)) == {"step": 7}
    assert later.get_weights() == [5, 2, 1]
    for other in (model_with(a=0), model_with(a=0, b=[0, 0])):
        with pytest.raises(InputError, match="weights/b does not fit"):
            checkpoint.restore(path, checkpoint.weights_of(other))
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="damaged"):
        checkpoint.restore(path, checkpoint.weights_of(later))
