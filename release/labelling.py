"""The teacher completes the photographs' labels: depth, feet, and people in unlabelled images.

What the datasets label is never replaced. Everything that is added here is model-labelled.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit

from bcn.body import crop
from bcn.body.skeleton import JOINT_COUNT
from release import corpus, crops
from release.batches import load_centred_batch
from release.crops import Batch
from release.loader import BatchLoader

SEARCH_PASSES = 3  # each crops an unlabelled image to the person that the last one found
FULL_WEIGHT_ERROR = (
    0.018  # of the crop: a keypoint that the teacher expects to miss by more counts less
)
MAX_SEARCH_ERROR, MIN_SEARCH_JOINTS = 0.035, 8
POINT_WEIGHT, DEPTH_WEIGHT = 0.7, 0.6


class Labeller:
    """Runs `predict`, which maps uint8 crops [batch_size, size_px, size_px, 3] to raw outputs."""

    def __init__(
        self,
        predict: Callable[[np.ndarray], Batch],
        loader: BatchLoader,
        size_px: int,
        batch_size: int,
    ) -> None:
        self.predict, self.loader, self.size_px, self.batch_size = (
            predict,
            loader,
            size_px,
            batch_size,
        )

    def predict_people(self, path: Path, people: np.ndarray, mirrored: bool = False) -> Batch:
        """Returns the outputs for records of the shard at `path`, in the axes of their images."""
        padded = np.resize(people, (-(-len(people) // self.batch_size), self.batch_size))
        jobs = [
            functools.partial(load_centred_batch, path, part, self.size_px, mirrored)
            for part in padded
        ]
        results = [self.predict(batch["images"]) for batch in self.loader.load_batches(jobs)]
        outputs = {
            name: np.concatenate([r[name] for r in results])[: len(people)] for name in results[0]
        }
        framing, person_logit = crops.frame_centred(people, mirrored), outputs.pop("person_logit")
        outputs = {name: framing.mirror_keypoints(values) for name, values in outputs.items()}
        return {
            "points_px": crop.from_crop(outputs["seen_2d"], framing.window_px)
            @ framing.rotation[:, :2, :2],
            "depth_px": outputs["depth"] * framing.window_px[:, 2:],
            "pose_3d_mm": outputs["pose_3d_mm"] @ framing.rotation,
            "error": outputs["miss_2d"],
            "in_image": expit(outputs["view_logit"]),
            "unoccluded": expit(outputs["unoccluded_logit"]),
            "person": expit(person_logit),
            "side_px": framing.window_px[:, 2:],
        }

    def _search(self, path: Path, people: np.ndarray) -> None:
        """Gives `people`, who have no labels, positions to crop around, and a sampling weight."""
        for _ in range(SEARCH_PASSES):
            outputs = self.predict_people(path, people)
            people["in_image"] = outputs["in_image"]
            people["points_px"] = np.where(
                outputs["in_image"][..., None] > 0.5, outputs["points_px"], np.nan
            )
        is_precise = (outputs["in_image"] > 0.5) & (outputs["error"] < MAX_SEARCH_ERROR)
        has_enough = is_precise[:, :JOINT_COUNT].sum(axis=1) >= MIN_SEARCH_JOINTS
        people["sampling_weight"] = (
            has_enough & (outputs["person"] > 0.5) & (outputs["side_px"][:, 0] > 70)
        )

    def label_shard(self, path: Path, output_directory: Path) -> None:
        """Writes the shard at `path`, with its labels completed, into `output_directory`."""
        shard = corpus.load_shard(path)
        everyone, is_unlabelled = shard.people.copy(), corpus.get_source(path) == "unlabelled"
        if is_unlabelled:
            self._search(path, everyone)
        indices = np.flatnonzero(everyone["sampling_weight"])
        if len(indices):
            people = everyone[indices]
            passes = [self.predict_people(path, people, mirrored) for mirrored in (False, True)]
            if is_unlabelled:
                people["in_image"] = np.nan
            merge_predictions(people, *passes)
            if is_unlabelled:
                people["box_xywh_px"] = crop.box_within(
                    people["points_px"], people["bounds_xyxy_px"]
                )
            everyone[indices] = people
        (link := output_directory / path.with_suffix(".jpegs").name).unlink(missing_ok=True)
        link.symlink_to(path.with_suffix(".jpegs").resolve())
        replace(shard, people=everyone).save_labels(output_directory / path.name)


def merge_predictions(people: np.ndarray, plain: Batch, mirrored: Batch) -> None:
    """Fills in what `people` lack from the mean of two predictions, weighted by their agreement."""
    mean = {name: (plain[name] + mirrored[name]) / 2 for name in plain}
    gap = np.linalg.norm(plain["points_px"] - mirrored["points_px"], axis=-1) / mean["side_px"]
    is_labelled = people["weight_2d"] > 0
    # The teacher may have taken someone else, or swapped the sides. Then nothing of it is used.
    offsets = np.linalg.norm(mean["points_px"] - people["points_px"], axis=-1) / mean["side_px"]
    is_near = is_labelled & (offsets < 0.06)
    agrees = (is_near.sum(axis=1) >= 0.75 * is_labelled.sum(axis=1))[:, None]
    for name in ("in_image", "unoccluded"):
        people[name] = np.where(np.isnan(people[name]) & agrees, mean[name], people[name])
    is_added = ~is_labelled & agrees & (people["in_image"] > 0.5)
    kept_px = np.where(is_labelled[..., None], people["points_px"], np.nan)
    people["points_px"] = np.where(is_added[..., None], mean["points_px"], kept_px)
    # A guess at a hidden keypoint would teach the student to be sure of it.
    weights = POINT_WEIGHT * np.minimum(FULL_WEIGHT_ERROR / np.maximum(mean["error"], gap), 1) ** 2
    weights *= is_added & (people["unoccluded"] > 0.5)
    people["weight_2d"] = np.where(is_labelled, people["weight_2d"], weights)
    people["depth_px"] = np.where(agrees & (is_near | is_added), mean["depth_px"], np.nan)
    people["depth_weight"] = DEPTH_WEIGHT
