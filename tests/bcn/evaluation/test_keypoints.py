import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from bcn.body.skeleton import SKELETON
from bcn.evaluation import keypoints

COCO_LIMBS = [
    SKELETON.index(f"{side}_{kind}")
    for kind in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
    for side in ("left", "right")
]


def as_coco(poses, areas):
    people = []
    for number, (pose, area) in enumerate(zip(poses, areas, strict=True)):
        limbs = np.column_stack([pose[COCO_LIMBS], 2 * np.isfinite(pose[COCO_LIMBS, 0])])
        points = np.vstack([np.zeros((5, 3)), np.nan_to_num(limbs)]).ravel().tolist()
        person = {"id": number + 1, "image_id": number, "category_id": 1, "keypoints": points}
        person["iscrowd"] = 0
        people.append(person | {"area": area, "bbox": [0, 0, 1, 1], "num_keypoints": 1, "score": 1})
    coco, images = COCO(), [{"id": number} for number in range(len(people))]
    coco.dataset = {"images": images, "categories": [{"id": 1}], "annotations": people}
    coco.createIndex()
    return coco


@pytest.mark.parametrize("seed", range(3))
def test_oks_and_its_score_match_pycocotools(seed):
    rng = np.random.default_rng(seed)
    labels, areas = rng.uniform(0, 200, (40, 17, 2)), rng.uniform(2000, 9000, 40)
    poses = labels + rng.normal(0, rng.uniform(1, 15, (40, 1, 1)), labels.shape)
    labels[rng.random((40, 17)) < 0.3] = np.nan
    reference = COCOeval(as_coco(labels, areas), as_coco(poses, areas), "keypoints")
    reference.evaluate()
    reference.accumulate()
    similarities = keypoints.oks(poses, labels, areas)
    np.testing.assert_allclose(similarities, [reference.ious[n, 1][0, 0] for n in range(40)])
    recall = reference.eval["recall"][:, 0, 0, 0].mean()
    assert keypoints.oks_score(similarities) == pytest.approx(recall)


def test_pck_counts_labelled_limb_joints_within_a_fifth_of_the_torso():
    labels = np.zeros((2, 17, 2))
    labels[:, SKELETON.index("left_shoulder")] = 60, 80
    labels[0, SKELETON.index("left_knee")] = labels[1, COCO_LIMBS[6:8]] = np.nan
    poses = np.nan_to_num(labels)
    poses[0, COCO_LIMBS[2:5], 0] = 19, 21, 500
    poses[0, SKELETON.index("head")] = 500
    assert keypoints.pck(poses, labels) == pytest.approx(9 / 11)
    assert keypoints.pck(poses[1:], labels[1:]) is None
