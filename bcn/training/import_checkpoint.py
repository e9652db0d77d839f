"""Turning a TensorFlow 1 checkpoint of the authors' network into a run."""

import re
from pathlib import Path

import tensorflow as tf

from bcn.config import preset
from bcn.core.errors import InputError
from bcn.core.runs import open_run
from bcn.data.protocols import PROTOCOLS
from bcn.evaluation.evaluate import nothing_measured
from bcn.model_card import TASK
from bcn.models import PaperNetwork
from bcn.models.authors import assign_authors_weights, authors_variables
from bcn.trained import TrainedModel

DATASET_NAME = "an imported checkpoint"


def import_checkpoint(source: Path, folder: Path) -> None:
    """`source` is the checkpoint's prefix, one of its files, or the folder that holds it."""
    prefix = tf.train.latest_checkpoint(source) if source.is_dir() else str(source)
    prefix = re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", prefix or str(source))
    if not Path(f"{prefix}.index").is_file():
        raise InputError(f"There is no {prefix}.index. Give the prefix, such as model.ckpt-1000.")
    try:
        reader = tf.train.load_checkpoint(prefix)
        config = preset("paper", "III" if reader.has_tensor("CapsNet/Routing/Weight_Winv") else "I")
        network = PaperNetwork(config.network)  # type: ignore[arg-type]
        if missing := [name for name in authors_variables(network) if not reader.has_tensor(name)]:
            raise InputError(f"{prefix} has no {missing[0]}, so it is not the authors' network.")
        assign_authors_weights(network, reader.get_tensor)
    except (tf.errors.OpError, IndexError, RuntimeError) as error:
        raise InputError(f"{prefix} is damaged or incomplete. Copy all its files again.") from error
    identity = {
        "name": DATASET_NAME,
        "checkpoint": str(Path(prefix).resolve()),
        "path": None,
        "trained_subjects": PROTOCOLS[1].train_subjects,
        "axes_follow_crop": False,
    }
    with open_run(folder, TASK, config, identity) as run:
        if run.finished:
            raise InputError(f"{folder} already holds an import. Choose another --out.")
        TrainedModel(run, config, None, network).save()
        run.finish(nothing_measured(DATASET_NAME, "it came with no data"))
