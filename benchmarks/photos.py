"""The pretrained model on photographs with labelled boxes, on empty scenes, and on straight knees.

python -m benchmarks.photos [--sports JSON] [--coco JSON] [--scenes FOLDER] [--renders DATA...]
"""

import argparse
import json
from pathlib import Path

import numpy as np

from bcn import Predictor
from bcn.body import crop
from bcn.body.skeleton import JOINT_COUNT, SKELETON
from bcn.data.store import Dataset
from bcn.evaluation import keypoints, splits
from bcn.prediction.pipeline import Pipeline

COCO_PEOPLE, COCO_LEAST_PX, COCO_LEAST_JOINTS = 400, 100, 4
STRAIGHT_DEG, FRONTAL_DEG = 10, 30
LEGS = [[SKELETON.index(f"{s}_{j}") for j in ("hip", "knee", "ankle")] for s in ("left", "right")]


def read_people(path: Path) -> list[dict]:
    """COCO annotations, each with its image's "path" and its "pose" [17, 2], NaN if unlabelled."""
    labels = json.loads(path.read_text())
    files = {image["id"]: path.parent / image["file_name"] for image in labels["images"]}
    for person in labels["annotations"]:
        person |= {"path": files[person["image_id"]], "pose": np.full((JOINT_COUNT, 2), np.nan)}
        points = np.reshape(person["keypoints"], (-1, 3))
        for name, (x, y, labelled) in zip(
            labels["categories"][0]["keypoints"], points, strict=True
        ):
            if labelled and name in SKELETON.joints:
                person["pose"][SKELETON.index(name)] = x, y
    return labels["annotations"]


def is_scored_in_coco(person: dict) -> bool:
    joints = np.isfinite(person["pose"][keypoints.LIMB_JOINTS, 0]).sum()
    return max(person["bbox"][2:]) >= COCO_LEAST_PX and joints >= COCO_LEAST_JOINTS


def scores(predictor: Pipeline, people: list[dict]) -> str:
    """Someone who is not found has every joint wrong."""
    found = [predictor.predict(person["path"], person["bbox"])[0] for person in people]
    poses = np.array([p.pose_2d_px if p.person_found else np.full((17, 2), -1e6) for p in found])
    labels, areas = (np.array([person[name] for person in people]) for name in ("pose", "area"))
    oks = keypoints.oks_score(keypoints.oks(poses, labels, areas))
    count = f"{sum(pose.person_found for pose in found)} of {len(people)} found"
    return f"PCK {keypoints.pck(poses, labels):.3f}, OKS score {oks:.3f}, {count}"


def knee_bends_deg(poses_mm: np.ndarray) -> np.ndarray:
    """[N, 2]."""
    bones = np.diff(poses_mm[:, LEGS], axis=2)
    bones = bones / np.linalg.norm(bones, axis=-1, keepdims=True)
    return np.degrees(np.arccos((bones[:, :, 0] * bones[:, :, 1]).sum(axis=-1).clip(-1, 1)))


def straight_knees(predictor: Pipeline, dataset: Dataset) -> np.ndarray:
    """Found and true bends [2, knees], of held-out people who face the camera and are in view."""
    indices = splits.best_available(dataset, 1).indices
    labels = dataset.labels[indices]
    truth_mm = labels["pose_camera_mm"]
    forward = np.cross(truth_mm[:, LEGS[0][0]], truth_mm[:, SKELETON.index("thorax")])
    frontal = -forward[:, 2] > np.cos(np.radians(FRONTAL_DEG)) * np.linalg.norm(forward, axis=1)
    whole = crop.within(labels["pose_2d"], labels["picture_edges"].clip(0, 1)).all(axis=1)
    straight = (knee_bends_deg(truth_mm) < STRAIGHT_DEG) & (frontal & whole)[:, None]
    chosen = straight.any(axis=1)
    poses = predictor.predict(list(dataset.images(indices[chosen])), people=1)
    found = np.array([pose.person_found for pose in poses])
    predicted_mm = np.array([pose.pose_3d_mm for pose in poses if pose.person_found])
    knees = straight[chosen][found]
    return np.array([knee_bends_deg(p)[knees] for p in (predicted_mm, truth_mm[chosen][found])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("sports", "coco", "scenes"):
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--renders", type=Path, nargs="+")
    parser.add_argument("--model", default="pretrained")
    args = parser.parse_args()
    predictor = Predictor(args.model)
    if args.sports:
        print("Sports:", scores(predictor, read_people(args.sports)), flush=True)
    if args.coco:
        people = list(filter(is_scored_in_coco, read_people(args.coco)))[:COCO_PEOPLE]
        print("COCO:", scores(predictor, people), flush=True)
    if args.scenes:
        paths = sorted(args.scenes.iterdir())
        fooled = sorted({Path(p.file).name for p in predictor.predict(paths) if p.person_found})
        print(f"Empty scenes: {len(fooled)} of {len(paths)} give a person", *fooled, flush=True)
    if args.renders:
        bends_deg = np.hstack([straight_knees(predictor, Dataset(path)) for path in args.renders])
        means = "{:.1f} degrees, and truly by {:.1f}".format(*bends_deg.mean(axis=1))
        print(f"{bends_deg.shape[1]} straight knees from the front are bent by {means}")


if __name__ == "__main__":
    main()
