"""Writes what pretraining starts from: both networks' weights, and the motion to render.

python -m release.initialize BVH_DIRECTORY DATA_DIRECTORY [--student RUN]

The teacher starts from DINOv2-base. The student starts from a trained model, whose capsules for
any missing keypoints are copies of their parents'.
"""

import argparse
from pathlib import Path

import numpy as np
import safetensors.numpy
from huggingface_hub import hf_hub_download

from bcn.body.skeleton import KEYPOINT_COUNT, KEYPOINTS
from bcn.data.motion.library import read_subjects
from bcn.model_card import DETECTOR_FILE, ModelCard
from bcn.models import LiftedNetwork, dinov2, trained_part
from bcn.models.detector import Detector
from release import weights as weight_files
from release.recipe import STUDENT_CONFIG, TEACHER_CONFIG
from release.render_people import MOTION_FILE

TEACHER_REPOSITORY = "facebook/dinov2-base"
TEACHER_REVISION = "f9e44c814b77203eaa57a6bdbbd535f21ede1415"
VALIDATION_SUBJECT_COUNT = 6


def expand_keypoints(path: str, array: np.ndarray, source_count: int) -> np.ndarray:
    """Returns a weight of a network with `source_count` keypoints, for one with 27."""
    donors = [*range(source_count), *KEYPOINTS.parents[source_count:]]

    def copy_columns(columns: np.ndarray) -> np.ndarray:
        by_keypoint = columns.reshape(*columns.shape[:-1], source_count, -1)
        return by_keypoint[..., donors, :].reshape(*columns.shape[:-1], -1)

    if "/joint_capsules/" in path:
        return copy_columns(array)
    if "/lifter/final/" in path:  # its first column is the body's size
        return np.concatenate([array[..., :1], copy_columns(array[..., 1:])], axis=-1)
    if path.endswith("/lifter/first/kernel"):
        added_rows = len(array) // source_count * (KEYPOINT_COUNT - source_count)
        return np.pad(array, [(0, added_rows), (0, 0)])
    return array


def create_student_weights(run: str) -> weight_files.Weights:
    card = ModelCard.read(run)
    source, detector = LiftedNetwork(card.config.network), Detector(card.config.network)
    trained_part.load(source, card.weights_path)
    detector.load(card.weights_path.with_name(DETECTOR_FILE))
    return weight_files.get_weights(LiftedNetwork(STUDENT_CONFIG), detector) | {
        path: expand_keypoints(path, array, source.config.keypoint_count)
        for path, array in weight_files.get_weights(source).items()
    }


def create_teacher_weights() -> weight_files.Weights:
    teacher = LiftedNetwork(TEACHER_CONFIG)
    path = hf_hub_download(TEACHER_REPOSITORY, dinov2.WEIGHTS_FILE, revision=TEACHER_REVISION)
    dinov2._fill(teacher.backbone, safetensors.numpy.load_file(path))
    # The head is random, so pretraining draws it again and it need not be stored.
    return weight_files.get_weights(teacher.backbone)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bvh_directory", type=Path)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--student", default="pretrained", help="a directory like bcn/pretrained")
    args = parser.parse_args()
    directory = args.data_directory
    motion = read_subjects(args.bvh_directory)
    subjects = np.random.default_rng(0).permutation(sorted(motion))
    groups = np.split(subjects, [VALIDATION_SUBJECT_COUNT])
    for group, parent in zip(groups, (directory / "validation", directory), strict=True):
        np.save(parent / MOTION_FILE, np.concatenate([motion[s] for s in group]).astype("float16"))
    weight_files.save_weights(
        create_student_weights(args.student), directory / "student", int8=True
    )
    weight_files.save_weights(create_teacher_weights(), directory / "teacher", int8=True)


if __name__ == "__main__":
    main()
