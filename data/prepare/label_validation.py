"""Validation of a whole set of 2D labels against its images, before anything is stored.

The pretrained model predicts a seeded sample of each split. A split is refused only on evidence
against its labels: if the model finds nobody in the images, the check is inconclusive.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from bcn.body.crop import box_within
from bcn.body.skeleton import JOINT_COUNT
from bcn.core.errors import InputError
from bcn.core.progress import track
from bcn.data.prepare import agreement
from bcn.data.prepare.agreement import COMPARED_JOINTS, MIN_JOINT_COUNT, Comparison
from bcn.data.prepare.box_validation import count_format_votes, find_better_format
from bcn.data.prepare.checks import BOX_REMEDY, find_box_mismatches, is_valid_box
from bcn.data.prepare.photos import convert_to_pixels
from bcn.data.readers.source import Clip, Source
from bcn.media.images import read_image
from bcn.prediction.pipeline import Pipeline
from bcn.prediction.pose import Pose
from bcn.prediction.runtimes import shipped_model

SAMPLE_SIZE = 32  # people in each split
MIN_SAMPLE_SIZE = 6  # with fewer, no result is significant
_MIN_SCORE = 0.9  # of a detection that counts as evidence against the labels
# Searching a whole image costs about ten times as much as predicting one box.
_MAX_SEARCHED_IMAGES, _MAX_PEOPLE_PER_IMAGE = 12, 8

_SKIP_REMEDY = "If they are right, run `bcn prepare --skip-model-check` and use its output."


@dataclass(frozen=True)
class LabelCheck:
    """The result of a check that passed.

    Attributes:
        scores: Lines for the report, one for each split.
        notes: Lines for the dataset's description, where the labels were not verified.
    """

    scores: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Sample:
    """One person: `labels_px` [17, 2] and `box_px` [4] (x, y, width, height) in `image_path`."""

    image_path: Path
    labels_px: np.ndarray
    box_px: np.ndarray


def check_labels(source: Source, skip_model_check: bool = False) -> LabelCheck:
    """Check that the labels of each split fit their boxes and the people in their images.

    Args:
        source: Human3.6M, whose layouts fix the joint order and unit, is not checked.
        skip_model_check: Check the boxes only.

    Returns:
        The scores and notes to report.

    Raises:
        InputError: If a split fails. The message names the likely cause.
    """
    check = LabelCheck()
    if source.split != "own":
        return check
    _check_boxes(source)
    if skip_model_check:
        check.notes.append("The labels were not compared with the pretrained model's poses.")
        return check
    for split, samples in sample_people(source).items():
        if len(samples) < MIN_SAMPLE_SIZE:
            check.scores.append(f"The {split} split has too few people for the model check.")
            continue
        predictor = Pipeline(shipped_model(), mirror=False)
        progress = track(samples, f"Checking {split} labels", len(samples))
        comparisons = [compare_in_box(predictor, sample) for sample in progress]
        agreement_count = sum(each.is_match for each in comparisons)
        score = f"agrees with {agreement_count} of {len(samples)} sampled people"
        if cause := find_label_error(predictor, samples, comparisons):
            raise InputError(
                f"The {split} labels of {source.layout} do not match their images: probably "
                f"{cause}.\nThe pretrained model {score}. Correct the labels. {_SKIP_REMEDY}"
            )
        check.scores.append(f"In the {split} split, the pretrained model {score}.")
        if 2 * agreement_count < len(samples):
            check.notes.append(
                f"The {split} labels are not verified: the pretrained model {score}, and may be "
                "weak on these images. Look at the contact sheet."
            )
    return check


def _iterate_clips(source: Source) -> Iterator[tuple[str, Clip]]:
    """Yield each clip with the name of its split."""
    splits = dict.fromkeys(source.validation_subjects, "validation")
    splits |= dict.fromkeys(source.test_subjects, "test")
    for clip in source.clips():
        if isinstance(clip, Clip):
            yield splits.get(clip.key.subject, "train"), clip


def _get_image_path(clip: Clip, index: int) -> Path:
    assert not isinstance(clip.images, Path), "only Human3.6M has videos"
    return clip.images[index]


def _check_boxes(source: Source) -> None:
    """Raise `InputError` if a split's boxes are in another format, or most miss their joints."""
    format_votes = defaultdict(list)
    person_counts, mismatch_counts = Counter[str](), Counter[str]()
    first_images: dict[str, Path] = {}
    for split, clip in _iterate_clips(source):
        assert clip.photos
        votes = count_format_votes(clip.pose_2d_px, clip.photos.boxes_px, source.box_format)
        format_votes[split].append(votes)
        mismatches = find_box_mismatches(clip)
        person_counts[split] += len(mismatches)
        mismatch_counts[split] += int(mismatches.sum())
        if mismatches.any():
            first_images.setdefault(split, _get_image_path(clip, int(mismatches.argmax())))
    for split, count in mismatch_counts.items():
        if box_format := find_better_format(format_votes[split]):
            raise InputError(
                f"In {source.layout}, the {split} boxes fit their keypoints as "
                f"[{box_format.value}].\nConvert them to [{source.box_format.value}], "
                "or remove them."
            )
        if 2 * count > person_counts[split]:
            raise InputError(
                f"In {source.layout}, the keypoints of {count:,} of {person_counts[split]:,} "
                f"{split} people do not fit their box, first in {first_images[split]}.\n"
                + BOX_REMEDY
            )


def sample_people(source: Source, seed: int = 0) -> dict[str, list[Sample]]:
    """Draw up to `SAMPLE_SIZE` people from each split, uniformly and in bounded memory.

    People with too few joints are left out, as are those whose image is unreadable or has the
    wrong size, or who do not fit their box: preparing skips and reports those.
    """
    rng = np.random.default_rng(seed)
    reservoirs: dict[str, list[tuple[float, Clip, int]]] = defaultdict(list)
    for split, clip in _iterate_clips(source):
        joint_counts = np.isfinite(clip.pose_2d_px[:, COMPARED_JOINTS]).all(axis=-1).sum(axis=1)
        indices = np.flatnonzero((joint_counts >= MIN_JOINT_COUNT) & ~find_box_mismatches(clip))
        candidates = reservoirs[split] + [(rng.random(), clip, index) for index in indices.tolist()]
        reservoirs[split] = sorted(candidates, key=lambda item: item[0])[: 2 * SAMPLE_SIZE]
    return {
        split: list(islice(_load_samples(reservoir), SAMPLE_SIZE))
        for split, reservoir in reservoirs.items()
    }


def _load_samples(reservoir: Sequence[tuple[float, Clip, int]]) -> Iterator[Sample]:
    """Convert labels to pixels, which needs each image's size."""
    for _, clip, index in reservoir:
        assert clip.photos
        path = _get_image_path(clip, index)
        try:
            image = read_image(path)
        except (InputError, OSError):
            continue
        size_px = image.shape[1::-1]
        if clip.photos.sizes_px.get(path, size_px) == size_px:
            joints_px, box_px = convert_to_pixels(clip, index, image)
            if not is_valid_box(box_px):
                box_px = box_within(joints_px, np.array([0, 0, *size_px]))
            labels_px = np.full_like(joints_px, np.nan)
            labels_px[COMPARED_JOINTS] = joints_px[COMPARED_JOINTS]
            yield Sample(path, labels_px, box_px)


def compare_in_box(predictor: Pipeline, sample: Sample) -> Comparison:
    """Compare a sample's labels with the pose that `predictor` finds in its box, if any."""
    image = read_image(sample.image_path)
    try:
        poses = predictor.predict(image, sample.box_px)
    except InputError:  # the box is outside the image, or too small to hold a person
        poses = []
    return _build_comparison(sample, image, poses)


def _compare_in_image(predictor: Pipeline, sample: Sample) -> Comparison:
    """Compare a sample's labels with everyone who is confidently detected, ignoring its box."""
    image = read_image(sample.image_path)
    poses = predictor.predict(image, people=_MAX_PEOPLE_PER_IMAGE)
    return _build_comparison(sample, image, [p for p in poses if (p.score or 0) >= _MIN_SCORE])


def _build_comparison(sample: Sample, image: np.ndarray, poses: list[Pose]) -> Comparison:
    poses = [pose for pose in poses if pose.person_found]
    return Comparison(
        sample.labels_px,
        np.array([pose.pose_2d_px for pose in poses]).reshape(-1, JOINT_COUNT, 2),
        np.array([pose.box_xywh for pose in poses]).reshape(-1, 4)[:, 2:].max(axis=1),
        np.array(image.shape[1::-1]),
    )


def find_label_error(
    predictor: Pipeline, samples: Sequence[Sample], comparisons: Sequence[Comparison]
) -> str | None:
    """Decide whether a split's labels are wrong, and why.

    Args:
        predictor: Searches whole images, if the labels disagree with the poses in their boxes.
        samples: The sampled people.
        comparisons: The result of `compare_in_box` for each of `samples`.

    Returns:
        The likely cause; None if the labels agree, or the model cannot see the people.
    """
    disagreeing = [s for s, each in zip(samples, comparisons, strict=True) if not each.is_match]
    confused_joints = agreement.find_confused_joints(comparisons)
    order_error = confused_joints and agreement.describe_confused_joints(confused_joints)
    if not agreement.is_disagreement_significant(len(disagreeing), len(samples)):
        return order_error or None
    searches = [_compare_in_image(predictor, s) for s in disagreeing[:_MAX_SEARCHED_IMAGES]]
    if cause := agreement.find_coordinate_error(searches) or order_error:
        return cause
    contradiction_count = sum(
        len(each.predictions_px) > 0 and not each.is_match for each in searches
    )
    if 2 * contradiction_count > len(searches):
        return "they belong to other images, or the keypoints are in another order"
    return None
