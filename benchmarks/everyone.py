"""Finding everyone in photographs, with no boxes.

python -m benchmarks.everyone COCO_JSON [--validation]

With --validation, only the images that training holds out of that file are scored.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from bcn import Pose, Predictor
from bcn.body import crop
from bcn.data.readers.keypoints import validates
from bcn.evaluation import keypoints
from benchmarks.photos import COCO_LEAST_PX, read_people

LEAST_JOINTS, LEAST_OKS = 6, 0.5
ON_SOMEONE_IOU = 0.3


def is_wanted(person: dict) -> bool:
    joints = np.isfinite(person["pose"][keypoints.LIMB_JOINTS, 0]).sum()
    return max(person["bbox"][2:]) >= COCO_LEAST_PX and joints >= LEAST_JOINTS


def tally(poses: list[Pose], people: list[dict]) -> np.ndarray:
    """People who are posed, people, large poses that are on nobody, and large poses.

    Each pose serves one person. It is on nobody if it neither serves one nor overlaps the box of
    someone who is left over, so a second pose on one person counts against it.
    """
    shape = len(poses), len(people)
    labels, areas, boxes = (
        np.array([p[name] for p in people]) for name in ("pose", "area", "bbox")
    )
    oks = [keypoints.oks(np.broadcast_to(p.pose_2d_px, labels.shape), labels, areas) for p in poses]
    oks, own_boxes = (
        np.nan_to_num(oks).reshape(shape),
        np.reshape([p.box_xywh for p in poses], (-1, 4)),
    )
    iou, is_good = crop.overlap(own_boxes, boxes), oks >= LEAST_OKS
    is_on = is_good | (iou >= ON_SOMEONE_IOU)
    wanted = np.array(list(map(is_wanted, people)))
    pairs = linear_sum_assignment(is_on * (10 * is_good * wanted + 1 + oks), maximize=True)
    is_large = own_boxes[:, 2:].max(axis=1) >= COCO_LEAST_PX
    on_nobody = is_large.sum() - (is_on[pairs] & is_large[pairs[0]]).sum()
    return np.array([(is_good * wanted)[pairs].sum(), wanted.sum(), on_nobody, is_large.sum()])


def by_image(labels: Path, validation: bool) -> dict[Path, list[dict]]:
    images: dict[Path, list[dict]] = {}
    for person in read_people(labels):
        if validates(person["path"]) or not validation:
            images.setdefault(person["path"], []).append(person)
    return images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--validation", action="store_true")
    args = parser.parse_args()
    images = by_image(args.labels, args.validation)
    posed, people, on_nobody, large = sum(
        tally([pose for pose in poses if pose.person_found], people)
        for (_, poses), people in zip(
            Predictor().stream(list(images)), images.values(), strict=True
        )
    )
    print(f"{posed / people:.1%} of {people} people get a pose of OKS {LEAST_OKS} or more")
    print(f"{on_nobody / large:.1%} of {large} large poses are on nobody")


if __name__ == "__main__":
    main()
