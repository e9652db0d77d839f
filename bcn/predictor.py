"""The Python entry point, which chooses how to run a model."""

import importlib.util
import os
import threading

import numpy as np

from bcn.backend import start_tensorflow
from bcn.core.errors import InputError
from bcn.prediction.model import PRETRAINED, Model, file_digest
from bcn.prediction.pipeline import Pipeline
from bcn.prediction.runtimes import shipped_model

# Starting TensorFlow and building a Keras model both change the process's state.
_LOADING = threading.Lock()


class Predictor(Pipeline):
    """3D poses with error bars, from photographs and videos. Threads may share one.

        predictor = bcn.Predictor()
        pose = predictor.predict("photo.jpg")[0]
        print(pose.pose_3d_mm, pose.radius_mm)

    Args:
        model: A run folder; by default the pretrained model, which finds people for any other.
        float32: Run the pretrained model in Keras, on a GPU if there is one, and not in int8.
            Other models always run that way.
        mirror: With a modern network, average each still image with its mirror image. That is more
            accurate and takes one more pass. The frames of a video never do.
    """

    def __init__(
        self, model: str | os.PathLike[str] = PRETRAINED, float32: bool = False, mirror: bool = True
    ) -> None:
        name = os.fspath(model)
        with _LOADING:
            loaded = shipped_model() if name == PRETRAINED and not float32 else _keras_model(name)
            scout = None if name == PRETRAINED else shipped_model()
        super().__init__(loaded, mirror, scout)


def _keras_model(name: str) -> Model:
    """In float32, on a GPU if there is one."""
    if not importlib.util.find_spec("tensorflow"):
        raise InputError(
            f"{'float32' if name == PRETRAINED else f'The model {name}'} needs TensorFlow, which "
            "is not installed.\nUse the default model, or install all of bcn: pip install ."
        )
    from bcn.model_card import ModelCard

    card = ModelCard.read(name)
    start_tensorflow()
    import tensorflow as tf

    from bcn.export.outputs import frozen_function, input_signature
    from bcn.trained import TrainedModel

    info, model = card.info, TrainedModel.load(name)
    detector = model.detector if name == PRETRAINED else None
    function = tf.function(
        frozen_function(model.network, info.calibration, detector=detector),
        input_signature(info.image_px, with_patches=name == PRETRAINED),
        autograph=False,
    ).get_concrete_function()

    def engine(crops: np.ndarray, *patches: np.ndarray) -> dict[str, np.ndarray]:
        inputs = tf.constant(crops), *(tf.constant(each, tf.int32) for each in patches)
        return tf.nest.map_structure(np.array, function(*inputs))

    return Model(engine, info, f"{file_digest(card.weights_path)} {info}")
