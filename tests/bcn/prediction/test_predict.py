"""Everything around the network, with an engine that finds a bright rectangle in its place."""

import csv
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image

import bcn
from bcn.body import crop
from bcn.core.errors import InputError
from bcn.media.video import Video
from bcn.media.video_writer import VideoWriter
from bcn.prediction import detection
from bcn.prediction.pose import Pose
from bcn.prediction.smoothing import Smoother
from tests.bcn.prediction.rectangles import (
    PLACES,
    clip,
    photo,
    predict,
    rectangle_engine,
    scene,
    use,
)


@pytest.fixture(autouse=True)
def _no_network(monkeypatch, tmp_path):
    use(monkeypatch)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("box", "size"),
    [
        ((300, 40, 50, 150), (400, 240)),
        ((20, 500, 40, 90), (200, 700)),
        ((700, 99, 20, 60), (900, 600)),
    ],
)
def test_it_finds_the_person_with_no_box(box, size):
    [pose] = bcn.Predictor().predict(scene(box, size=size))
    np.testing.assert_allclose(pose.box_xywh, box, atol=1.5)


def test_joints_land_on_each_person_whose_box_crosses_the_edge():
    Image.fromarray(scene((0, 60, 40, 120), (350, 100, 50, 140))).save("two.png")
    poses = predict("two.png", "--box", "-30,50,90,140", "--box", "340,90,90,170")["poses"]
    corners = [np.ravel(pose["pose_2d_px"][1:3]) for pose in poses]
    np.testing.assert_allclose(corners, [[0, 60, 40, 180], [350, 100, 400, 240]], atol=1.5)
    assert poses[0]["box_xywh"] == [-30, 50, 90, 140]


def test_an_empty_picture_has_no_skeleton():
    Image.fromarray(scene()).save("empty.png")
    [pose] = predict("empty.png")["poses"]
    assert (pose["person_found"], pose["pose_3d_mm"], pose["radius_mm"]) == (False, None, None)


def test_every_way_of_saving_a_picture_gives_the_same_pose(tmp_path):
    image, folder = scene((300, 40, 50, 150)), tmp_path / "in"
    folder.mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(image)).save(folder / "Été à la mer.JPG", exif=exif)
    Image.fromarray(image).convert("RGBA").save(folder / "alpha.png")
    Image.fromarray(image).convert("L").save(folder / "grey.png")
    Image.fromarray(image).save(folder / "lossy.webp")
    cv2.imwrite(str(folder / "deep.png"), image.astype(np.uint16) * 257)
    boxes = [pose["box_xywh"] for pose in predict("in")["poses"]]
    np.testing.assert_allclose(boxes, [(300, 40, 50, 150)] * 5, atol=1.5)


def test_a_broken_file_is_reported_and_equal_stems_are_kept_apart(tmp_path, capsys):
    (tmp_path / "in/more").mkdir(parents=True)
    for name in ("in/a.png", "in/A.jpg", "in/more/a.png", "=cmd.png"):
        Image.fromarray(scene((100, 40, 50, 150))).save(name)
    (tmp_path / "in/broken.jpg").write_bytes((tmp_path / "in/A.jpg").read_bytes()[:700])
    result = predict("in", "=cmd.png", status=2)
    assert "broken.jpg" in capsys.readouterr().err
    assert [entry["file"] for entry in result["skipped"]] == ["in/broken.jpg"]
    assert len({pose["picture"].casefold() for pose in result["poses"]}) == 4
    assert len(list(tmp_path.glob("out/*.pose.png"))) == 4
    rows = list(csv.DictReader((tmp_path / "out/poses.csv").read_text().splitlines()))
    assert rows[-1]["file"] == "'=cmd.png"
    assert float(rows[0]["head_v_px"]) == result["poses"][0]["pose_2d_px"][10][1]


def test_people_in_a_video_are_followed_from_their_boxes(tmp_path):
    with VideoWriter(tmp_path / "walk.mp4", 25) as writer:
        for frame in range(12):
            writer.write(scene((30 + 8 * frame, 40, 30, 90), (340 - 6 * frame, 120, 30, 90)))
    (tmp_path / "boxes.csv").write_text(
        "File;X;Y;W;H\nWALK.mp4;30;40;30;90\nwalk.mp4;340;120;30;90\n"
    )
    poses = predict("walk.mp4", "--boxes=boxes.csv")["poses"]
    assert [(pose["frame"], pose["person"]) for pose in poses] == list(np.ndindex(12, 2))
    np.testing.assert_allclose([pose["box_xywh"][0] for pose in poses[-2:]], [118, 274], atol=2)
    with Video(tmp_path / "out/walk.pose.mp4") as video:
        assert (len(list(video.frames())), video.fps) == (12, 25)


@pytest.mark.parametrize(
    ("box", "message"),
    [([1, 2, 3], "four numbers"), ([0.1, 0.1, 0.5, 0.5], "in pixels"), ([900, 0, 9, 9], "outside")],
)
def test_a_bad_box_is_named(box, message):
    with pytest.raises(InputError, match=message):
        bcn.Predictor().predict(scene(), box)


def test_a_person_to_one_side_is_given_in_the_real_camera_s_axes():
    [pose] = bcn.Predictor().predict(scene((340, 60, 40, 120)))
    ray = np.array([160, 0, np.hypot(400, 240)])
    assert np.abs(pose.pose_3d_mm @ ray / np.linalg.norm(ray)).max() < 3


def test_the_focal_length_is_the_user_s_or_else_that_of_an_uncropped_photo_s_exif():
    def lean_deg(name, **options):
        [pose] = bcn.Predictor().predict(name, **options)
        x_mm, _, z_mm = np.diff(pose.pose_3d_mm[[1, 4]], axis=0)[0]
        return np.degrees(np.arctan2(-z_mm, x_mm))

    image, exif = Image.fromarray(scene((340, 90, 40, 120), size=(400, 300))), Image.Exif()
    exif.get_ifd(0x8769).update({0xA405: 26, 0xA002: 400, 0xA003: 300})
    image.save("phone.jpg", exif=exif)
    image.resize((400, 400)).save("cropped.jpg", exif=exif)
    sources = "phone.jpg", Image.open("phone.jpg"), "cropped.jpg"
    leans_deg = [*map(lean_deg, sources), lean_deg("phone.jpg", focal_px=900)]
    focals_px = np.array([*[26 / 43.27 * np.hypot(400, 300)] * 2, np.hypot(400, 400), 900])
    np.testing.assert_allclose(leans_deg, np.degrees(np.arctan(160 / focals_px)), atol=0.3)
    with pytest.raises(InputError, match="must be in pixels"):
        lean_deg("phone.jpg", focal_px=26)


def test_everyone_is_found_once_and_the_most_prominent_comes_first():
    boxes = [(900, 100, 250, 800), (100, 500, 60, 200), (372, 330, 24, 60), (1880, 1010, 20, 56)]
    Image.fromarray(scene(*boxes, size=(1920, 1080))).save("hd.png")
    poses = predict("hd.png")["poses"]
    assert [pose["person"] for pose in poses] == [0, 1, 2, 3]
    np.testing.assert_allclose([pose["box_xywh"] for pose in poses], boxes, atol=5)
    for count in (1, 2):
        kept = [pose["box_xywh"] for pose in predict("hd.png", f"--people={count}")["poses"]]
        np.testing.assert_allclose(kept, boxes[:count], atol=5)


def test_tiles_hold_whole_everyone_who_is_too_small_for_larger_ones():
    rng = np.random.default_rng(0)
    for size_px in np.exp(rng.uniform(np.log(100), np.log(9000), (100, 2))).astype(int):
        tiles = detection.tiles(*size_px)
        assert len(tiles) <= 80
        least_px = detection.LEAST_PERSON_SHARE * tiles[:, 2]
        for side_px in np.geomspace(1.001 * least_px.min(), size_px.max(), 12):
            if side_px < size_px.min():
                corner_px = rng.random(2) * (size_px - side_px)
                corners_px = np.array([corner_px, corner_px + side_px * np.array([0.4, 1])])
                holds = crop.within(corners_px, crop.edges_of(tiles)).all(axis=1)
                assert (holds & (side_px > 0.55 * least_px)).any()


def test_the_mirror_cancels_a_sideways_bias_in_stills(monkeypatch):
    def biased(*inputs):
        outputs = rectangle_engine(*inputs)
        return outputs | {"pose_2d_px": outputs["pose_2d_px"] + [8, 0]}

    use(monkeypatch, biased)
    image = scene((300, 40, 50, 150))
    assert bcn.Predictor(mirror=False).predict(image)[0].box_xywh[0] > 305
    assert bcn.Predictor().predict(image)[0].box_xywh[0] == pytest.approx(300, abs=1.5)


def test_smoothing_removes_jitter_and_keeps_up_with_motion():
    rng, body = np.random.default_rng(0), np.pad(PLACES * 1700, [(0, 0), (0, 1)])

    def error_mm(speed_mm, noise_mm):
        smoother, errors = Smoother(), []
        for frame in range(60):
            truth = body + np.array([speed_mm * frame, 0, 0])
            noisy = truth + rng.normal(0, noise_mm, body.shape)
            [smoothed] = smoother([Pose("", frame, 0, pose_3d_mm=noisy, time_s=frame / 30)])
            errors.append(np.abs(smoothed.pose_3d_mm - truth)[:, 0].mean())
        return np.mean(errors[20:])

    assert error_mm(0, 10) < 4.5
    assert error_mm(60, 0) < 30


def test_smoothing_forgets_over_a_gap_in_time():
    body = np.pad(PLACES * 1700, [(0, 0), (0, 1)])

    def lag_mm(gap_s):
        smoother = Smoother()
        smoother([Pose("", 0, 0, pose_3d_mm=body)])
        [moved] = smoother([Pose("", 1, 0, pose_3d_mm=body + 20, time_s=gap_s)])
        return np.abs(moved.pose_3d_mm - body - 20).mean()

    assert lag_mm(5.0) < 0.5 < 10 < lag_mm(0.02)


def test_poses_and_their_picture_keep_each_frame_s_own_time():
    times_s = [0, 0.04, 0.08, 0.5, 0.52, 1.5]
    clip("uneven.mp4", times_s)
    photo("still.png")
    poses = predict("uneven.mp4", "still.png", "--smooth")["poses"]
    assert [pose["time_s"] for pose in poses] == [*times_s, 0]
    rows = csv.DictReader(Path("out/poses.csv").read_text().splitlines())
    assert [float(row["time_s"]) for row in rows] == [*times_s, 0]
    assert rows.fieldnames[109:113] == ["right_wrist_radius_mm", "time_s", "path", "score"]
    with av.open("out/uneven.pose.mp4") as picture:
        assert [frame.time for frame in picture.decode()] == pytest.approx(times_s)


def test_lists_folders_and_pil_images():
    photo("in/b.png", 50)
    photo("in/a/c.png", 150)
    turned = Image.fromarray(np.rot90(scene((250, 40, 50, 150))))
    turned.getexif()[0x0112] = 6
    poses = bcn.Predictor().predict(["in", turned, Path("in/b.png"), scene((300, 40, 50, 150))])
    assert all(isinstance(pose, bcn.Pose) for pose in poses)
    places = [("in/a/c.png", 0), ("in/b.png", 0), ("", 1), ("in/b.png", 0), ("", 3)]
    assert [(pose.file, pose.frame) for pose in poses] == places
    np.testing.assert_allclose([p.box_xywh[0] for p in poses], [150, 50, 250, 50, 300], atol=1.5)
    assert turned.size == (240, 400)
    with pytest.raises(InputError, match="not NoneType"):
        bcn.Predictor().predict(None)


def test_nothing_in_a_folder_is_passed_over_in_silence(tmp_path, capsys):
    for name in ("in/yoga.pose.jpg", "in/yoga.pose.png", "elsewhere/linked.png"):
        photo(name)
    Path("in/link").symlink_to(tmp_path / "elsewhere")
    Path("elsewhere/loop").symlink_to(tmp_path / "in")
    Path("in/gone.jpg").symlink_to("nothing")
    Image.fromarray(scene()).save("in/raw.dng", "TIFF")
    Path("in/notes.txt").touch()
    first, second = (Image.fromarray(scene((x, 40, 50, 150))) for x in (100, 110))
    first.save("in/moving.webp", save_all=True, append_images=[second], duration=70)
    first.save("in/pages.tif", save_all=True, append_images=[second.crop((0, 0, 200, 240))])
    for _ in range(2):  # the second time, the folder holds bcn's pictures too
        result = predict("in", status=2, out="in")
        assert [(pose["path"], pose["frame"], pose["time_s"]) for pose in result["poses"]] == [
            ("../elsewhere/linked.png", 0, 0),
            *[("moving.webp", 0, 0), ("moving.webp", 1, 0.07)],
            *[("pages.tif", 0, 0), ("pages.tif", 1, 0)],
            *[("yoga.pose.jpg", 0, 0), ("yoga.pose.png", 0, 0)],
        ]
        assert all(pose["person_found"] for pose in result["poses"])
        assert [entry["file"] for entry in result["skipped"]] == ["in/gone.jpg", "in/raw.dng"]
        assert "no image or video: in/notes.txt" in capsys.readouterr().out


def test_boxes_find_a_file_however_its_accents_are_stored():
    photo("E\u0301te\u0301.png")
    Path("boxes.csv").write_text("file,x,y,w,h\n\u00e9t\u00e9.png,90,30,70,170\n", "utf-8")
    assert predict(".", "--boxes=boxes.csv")["poses"][0]["box_xywh"] == [90, 30, 70, 170]


@pytest.mark.parametrize(("name", "last"), [("a.mp4", 2), ("a.png", 0)])
def test_a_box_past_the_last_frame_is_an_error(name, last):
    clip("a.mp4", [0, 0.1, 0.2])
    photo("a.png")
    Path("boxes.csv").write_text(f"file,frame,x,y,w,h\n{name},{last + 1},30,40,50,150\n")
    result = predict(name, "--boxes=boxes.csv", status=2)
    assert result["poses"] == []
    assert f"last frame is {last}" in result["skipped"][0]["reason"]
