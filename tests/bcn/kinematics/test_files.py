import base64
import csv
import io
import json
import re
import struct
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from bcn.body.skeleton import SKELETON
from bcn.cli.main import main
from bcn.media.video_writer import VideoWriter
from benchmarks.install import save_photo
from tests.bcn.kinematics import acting

NAME = "=Zoë's </script><b>$data.mp4"
SEEN = np.r_[3:20, 32:48]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    time_s, folder = np.arange(50) / 20, tmp_path_factory.mktemp("person")
    poses = acting.poses_of(acting.walk(time_s)[0], time_s)
    motion = acting.measured([p if p.frame in SEEN else acting.unseen(p) for p in poses], name=NAME)
    motion.save(folder)
    return motion, folder


def read_angles(folder):
    with (folder / "angles.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def trc_mm(folder):
    return np.genfromtxt(folder / "joints.trc", delimiter="\t", skip_header=6)[:, 2:53].reshape(
        -1, 17, 3
    )


def test_tables_have_a_row_for_each_frame_and_empty_cells_for_nobody(saved):
    motion, folder = saved
    rows = read_angles(folder)
    assert [(int(r["frame"]), float(r["time_s"])) for r in rows] == [(n, n / 20) for n in range(50)]
    assert [n for n, row in enumerate(rows) if any(list(row.values())[2:])] == list(SEEN)
    ends = [float(rows[5][f"left_knee_flexion_{end}"]) for end in ("low_deg", "deg", "high_deg")]
    expected = [
        each["left_knee_flexion"][2]
        for each in (motion.low_deg, motion.angles_deg, motion.high_deg)
    ]
    assert ends == pytest.approx(expected, abs=0.01)

    lines = [line.split("\t") for line in (folder / "joints.trc").read_text().splitlines()]
    facts = dict(zip(lines[1], lines[2], strict=True))
    assert (float(facts["DataRate"]), facts["NumFrames"], facts["Units"]) == (20, "50", "mm")
    assert lines[3][2::3] == list(SKELETON.joints)
    assert lines[6] == ["1", "0.000000", *[""] * 52]  # OpenSim needs the last tab
    np.testing.assert_allclose(trc_mm(folder)[3:48], motion.joints_mm, atol=0.01)


def test_the_bvh_plays_the_trc(saved):
    head, numbers = re.split(r"Frame Time: 0.05\d*\n", (saved[1] / "motion.bvh").read_text())
    columns, stack, places = iter(np.loadtxt(io.StringIO(numbers)).T), [], {}
    place, turn = np.zeros((50, 3)), Rotation.identity(50)
    for word, *rest in map(str.split, head.splitlines()):
        if word in ("ROOT", "JOINT", "End"):
            name = rest[0]
            stack.append((place, turn))
        elif word == "}":
            place, turn = stack.pop()
        elif word == "OFFSET":
            place = place + turn.apply(np.array(rest, float))
        elif word == "CHANNELS":
            for channel, values in zip(rest[1:], columns, strict=False):
                axis = np.outer(values, np.array(list("XYZ")) == channel[0])
                place = place + axis * ("position" in channel)
                turn = turn * Rotation.from_rotvec(axis * ("rotation" in channel), degrees=True)
            places[name] = place
    played_mm = 1000 * np.stack([places[name] for name in SKELETON.joints], axis=1)
    np.testing.assert_allclose(played_mm[SEEN], trc_mm(saved[1])[SEEN], atol=0.5)
    np.testing.assert_allclose(played_mm[25], played_mm[19], atol=0.5)


def test_the_gltf_plays_the_trc(saved):
    content = (saved[1] / "motion.glb").read_bytes()
    (length,) = struct.unpack_from("<I", content, 12)
    model, blob = json.loads(content[20 : 20 + length]), content[28 + length :]

    def read(index):
        accessor = model["accessors"][index]
        view = model["bufferViews"][accessor["bufferView"]]
        values = np.frombuffer(blob, "<f4", view["byteLength"] // 4, view.get("byteOffset", 0))
        return values.reshape(accessor["count"], -1).astype(float)

    (animation,) = model["animations"]
    assert animation["name"] == f"{NAME}, person 0"
    np.testing.assert_allclose(
        read(animation["samplers"][0]["input"])[:, 0], saved[0].time_s, atol=1e-6
    )
    curves = {
        (c["target"]["node"], c["target"]["path"]): read(
            animation["samplers"][c["sampler"]]["output"]
        )
        for c in animation["channels"]
    }

    def play(index, place, turn):
        node = model["nodes"][index]
        place = place + turn.apply(curves.get((index, "translation"), node["translation"]))
        yield node["name"], place
        for child in node.get("children", []):
            yield from play(child, place, turn * Rotation.from_quat(curves[index, "rotation"]))

    places = dict(play(0, 0, Rotation.identity()))
    played_mm = 1000 * np.stack([places[name] for name in SKELETON.joints], axis=1)
    np.testing.assert_allclose(played_mm[SEEN - 3], trc_mm(saved[1])[SEEN], atol=0.5)


def test_the_report_holds_everything_and_names_stay_text(saved):
    page = (saved[1] / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert not re.search(r"https?:|\b(src|href)=", page)
    data, video = re.findall(r'<script id="\w+"[^>]*>(.*?)</script>', page)
    data = json.loads(data)
    assert data["summary"]["video"] == NAME
    assert [
        f
        for f, a in zip(data["frame"], data["angles"]["trunk_lean"][0], strict=True)
        if a is not None
    ] == list(SEEN)
    with av.open(io.BytesIO(base64.b64decode(video))) as mp4:
        times_s = [data["videoStart"] + frame.time for frame in mp4.decode(video=0)]
    assert times_s == pytest.approx(data["time"], abs=1e-3)


def test_one_person_is_not_saved_over_another(saved):
    motion, folder = saved
    with pytest.raises(ValueError, match="files of person 0, not of person 1"):
        replace(motion, person=1).save(folder)


def film(path, image, frames=5):
    with VideoWriter(path, 8) as writer:
        for _ in range(frames):
            writer.write(image)
    return str(path)


def test_the_command_on_a_video_of_someone(tmp_path, capsys):
    save_photo(tmp_path / "photo.jpg")
    image, out = np.array(Image.open(tmp_path / "photo.jpg")), tmp_path / "out"
    video, person = film(tmp_path / "clip.mp4", image), out / "person_0"
    assert main(["motion", video, "--out", str(out)]) == 0
    assert "average adult" in capsys.readouterr().out
    names = {"angles.csv", "joints.trc", "motion.bvh", "motion.glb", "report.html", "summary.json"}
    assert {path.name for path in person.iterdir()} == names
    assert all(row["left_knee_flexion_deg"] for row in read_angles(person))

    # Again with a height: its own earlier results go, and the user's files stay.
    person.rename(out / "person_7")
    assert main(["motion", video, "--out", str(out)]) == 2
    assert "not of person 7" in capsys.readouterr().err
    summary = out / "person_7/summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"person": 7}))
    (out / "person_7/mine.blend").write_text("mine")
    assert main(["motion", video, "--out", str(out), "--height-m", "1.9"]) == 0
    heights_m = [json.loads(path.read_text())["height_m"] for path in out.glob("*/summary.json")]
    assert heights_m.count(1.9) == 1
    assert [path.name for path in (out / "person_7").iterdir()] == ["mine.blend"]

    assert main(["motion", film(tmp_path / "other.mp4", image), "--out", str(out)]) == 2
    assert "files that are not of other.mp4" in capsys.readouterr().err


def test_nobody_has_no_motion(tmp_path, capsys):
    video = film(tmp_path / "wall.mp4", np.full((96, 96, 3), 128, np.uint8))
    assert main(["motion", video, "--out", str(tmp_path / "out")]) == 2
    assert "Nobody stays in view" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("photo.jpg", "is a still"),
        (".", "is a folder"),
        ("missing.mp4", "No such file"),
        ("clip.mp4 --height-m 178", "in metres"),
        ("clip.mp4 --height-m nan", "in metres"),
        ("clip.mp4 --focal-px 26", "in pixels"),
        ("clip.mp4 --focal-px 1e9", "in pixels"),
        ("clip.mp4", "too few frames: 1 in 0.00 s"),
        ("clip.mp4 --out photo.jpg/out", "not a folder"),
        ("long.mp4", "over 60 minutes"),
    ],
)
def test_mistakes_get_a_message(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    image = np.zeros((16, 16, 3), np.uint8)
    Image.fromarray(image).save("photo.jpg")
    film(tmp_path / "clip.mp4", image, frames=1)
    with VideoWriter(tmp_path / "long.mp4") as writer:
        for time_s in (0, 2000, 4000):
            writer.write(image, time_s)
    assert main(["motion", "--out", "out", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
