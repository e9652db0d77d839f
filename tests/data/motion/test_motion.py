import gzip

import numpy as np
import pytest

from bcn.body.skeleton import SKELETON
from bcn.core.errors import InputError
from bcn.data import human36m
from bcn.data.motion import rig
from bcn.data.motion.activities import perform
from bcn.data.motion.bvh import CENTRE_NAMES, SIDE_NAMES, read_bvh
from bcn.data.motion.library import PoseLibrary, read_subjects
from bcn.data.motion.rig import RIG
from bcn.data.render.body import load_body
from bcn.data.render.studio import render_studio
from bcn.data.render.wild import render_wild

OFFSETS = {
    **dict.fromkeys(["hips", "waist", "chest", "neck", "head"], (0, 10, 0)),
    **dict.fromkeys(["collar", "arm", "forearm", "hand", "thigh"], (10, 0, 0)),
    **dict.fromkeys(["shin", "foot"], (15, -40, 0)),  # splayed, as MotionBuilder's legs are
}


def bvh_text(angles_deg, style=0, prefix=""):
    """Gives the file, and each joint's position [frames, 19, 3] by plain forward kinematics."""
    lines, turns, positions = ["HIERARCHY"], {}, {}

    def add(bone, parent):
        side, _, part = RIG.joints[bone].rpartition("_")
        names = SIDE_NAMES.get(part) or CENTRE_NAMES[part]
        name = names[min(style, len(names) - 1)].format(s=side[:1], side=side).title()
        offset = np.array(OFFSETS[part]) * [-1 if side == "right" else 1, 1, 1]
        lines.append(f"{'JOINT' if bone else 'ROOT'} {prefix}{name}\n{{")
        lines.append("OFFSET {} {} {}\nCHANNELS 3 Zrotation Xrotation Yrotation".format(*offset))
        z, x, y = angles_deg[:, bone].T
        turns[bone] = turns.get(parent, np.eye(3)) @ rig.euler("Z", z) @ rig.euler("X", x)
        turns[bone] = turns[bone] @ rig.euler("Y", y)
        positions[bone] = (
            positions[parent] + turns[parent] @ offset if bone else 0 * angles_deg[:, 0]
        )
        for child in [child for its_parent, child in RIG.bones if its_parent == bone]:
            add(child, bone)
        lines.append("}")

    add(0, None)
    lines.append(f"MOTION\nFrames: {len(angles_deg)}\nFrame Time: 0.1667")
    lines += [" ".join(map(str, frame.ravel())) for frame in angles_deg]
    return "\n".join(lines), np.stack([positions[bone] for bone in range(len(RIG))], axis=1)


def joints_of(poses):
    return load_body().pose(poses, np.zeros((len(poses), 5)))[1]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@pytest.mark.parametrize(("style", "prefix"), [(0, ""), (1, ""), (1, "mixamorig:")])
def test_limbs_point_where_the_clip_s_do(style, prefix, tmp_path):
    text, positions = bvh_text(np.random.default_rng(0).normal(0, 40, (5, 19, 3)), style, prefix)
    (tmp_path / "a.BVH.gz").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode()))
    joints = joints_of(read_bvh(tmp_path / "a.BVH.gz"))
    limbs = {"arm": "elbow", "forearm": "wrist", "thigh": "knee", "shin": "ankle"}
    for side in ("left", "right"):
        for bone, end in limbs.items():
            start, end = RIG.index(f"{side}_{bone}"), SKELETON.index(f"{side}_{end}")
            expected = unit(positions[1:, start + 1] - positions[1:, start])
            np.testing.assert_allclose(
                unit(joints[:, end] - joints[:, end - 1]), expected, atol=1e-4
            )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-9], "3 frames of 57"),
        (lambda text: text[:300], "no MOTION"),
        (lambda text: text.replace("Lshin", "Tail"), "lshin or leftleg"),
        (lambda text: text.replace("OFFSET 0 10 0", "OFFSET 0 0 10"), "y up"),
    ],
)
def test_a_bad_clip_is_named(spoil, message, tmp_path):
    (tmp_path / "a.bvh").write_text(spoil(bvh_text(np.zeros((3, 19, 3)))[0]))
    with pytest.raises(InputError, match=message):
        read_bvh(tmp_path / "a.bvh")


def test_activities_look_like_their_names():
    def joints(activity):
        moving = joints_of(perform(activity, np.linspace(0, 1, 60), np.random.default_rng(0)))
        return dict(zip(SKELETON.joints, moving.swapaxes(0, 1), strict=True))

    sitting, phoning, walking = map(joints, ("Sitting", "Phoning", "Walking"))
    assert sitting["left_knee"][:, 1].min() > -0.15
    assert np.linalg.norm(phoning["right_wrist"] - phoning["nose"], axis=-1).mean() < 0.3
    assert np.corrcoef(walking["left_knee"][:, 2], walking["right_knee"][:, 2])[0, 1] < -0.7


def test_rare_poses_are_drawn_more_often():
    poses = np.tile(np.eye(3), (1000, len(RIG), 1, 1))
    poses[:10, 0] = rig.euler("X", 180.0)
    drawn = PoseLibrary(poses, np.random.default_rng(0)).draw(np.random.default_rng(1), 400)
    assert 0.04 < np.mean(drawn[:, 0, 1, 1] < 0) < 0.15


def test_strides_are_drawn_more_often_than_other_poses_as_rare():
    poses = np.tile(np.eye(3), (1000, len(RIG), 1, 1))
    thigh = RIG.index("left_thigh")
    poses[:10, thigh], poses[10:20, thigh] = rig.euler("X", 40.0), rig.euler("Z", 50.0)
    drawn = PoseLibrary(poses, np.random.default_rng(0)).draw(np.random.default_rng(1), 1000)
    left, _, forward = -drawn[..., 1][:, [thigh, RIG.index("right_thigh")]].T
    strides, sidesteps = (forward < -0.5).any(axis=0), (np.abs(left) > 0.65).any(axis=0)
    assert strides.sum() > 3 * sidesteps.sum() > 0


def test_rendering_holds_whole_subjects_out_and_resumes_only_itself(tmp_path):
    for subject in range(4):
        angles_deg = np.random.default_rng(subject).normal(0, 15, (4, 19, 3))
        (tmp_path / f"{subject}_01.bvh").write_text(bvh_text(angles_deg)[0])
    motion = read_subjects(tmp_path)
    dataset = render_wild(tmp_path / "out", motion, [], 100, 32)
    assert [key.subject for key in dataset.clips] == ["training", "held-out A", "held-out B"]
    assert np.mean(~dataset.labels["person"]) == pytest.approx(0.1, abs=0.05)
    assert render_wild(tmp_path / "out", motion, [], 100, 32).fingerprint == dataset.fingerprint
    with pytest.raises(InputError, match="Choose another --out"):
        render_wild(tmp_path / "out", motion, [], 100, 32, seed=1)


def test_the_built_in_data_has_human36m_s_shape_and_says_it_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(human36m, "ACTIVITIES", ("Eating",))
    dataset = render_studio(tmp_path, 32, frames_per_take=10)
    assert len(dataset.clips) == 7 * 2 * 4
    assert "not Human3.6M" in dataset.description.name
    assert not dataset.description.complete_human36m
    four_views = dataset.poses_mm("body")[:8].reshape(4, 2, 17, 3)
    np.testing.assert_allclose(four_views, four_views[[0] * 4], atol=0.01)
