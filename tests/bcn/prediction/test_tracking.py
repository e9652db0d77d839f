"""Following coloured rectangles through videos, and frames that arrive live."""

import threading
import time

import numpy as np
import pytest

import bcn
from bcn.core.errors import InputError
from bcn.media.capture import newest
from bcn.media.video_writer import VideoWriter
from tests.bcn.prediction.rectangles import rectangle_engine, scene, use

FPS = 20
RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


@pytest.fixture(autouse=True)
def _no_network(monkeypatch):
    use(monkeypatch)


def small(x, colour=RED):
    return round(x), 70, 30, 90, *colour


def large(x, colour=BLUE):
    return round(x), 40, 60, 170, *colour


def follow(shown, **options):
    """For each frame, the left edge of each person by number; None if they are lost."""
    frames = bcn.Predictor().stream((scene(*boxes) for boxes in shown), fps=FPS, **options)
    return [
        {pose.person: round(pose.pose_2d_px[1, 0]) if pose.person_found else None for pose in poses}
        for _, poses in frames
    ]


def near(places):
    return pytest.approx(places, abs=3)


@pytest.mark.parametrize("boxed", [False, True])
def test_people_keep_their_numbers_through_a_crossing(boxed):
    shown = [[small(60 + 6 * n), large(300 - 7 * n)] for n in range(40)]
    frames = follow(shown, boxes=[large(300)[:4], small(60)[:4]] if boxed else None)
    assert frames[-1] == near({0: 27, 1: 294})
    assert [places[0] for places in frames] == near([300 - 7 * n for n in range(40)])
    assert frames[19][1] is None


@pytest.mark.parametrize("options", [{"boxes": small(180)[:4]}, {"people": 1}])
def test_someone_who_is_hidden_for_a_second_is_not_replaced(options):
    path = [*range(400, 165, -15), *[165] * FPS, *range(165, 0, -15)]
    frames = follow([[small(180), large(x)] for x in path], smooth=True, **options)
    assert {number for places in frames for number in places} == {0}
    assert (frames[25][0], frames[-1][0]) == (None, near(180))
    assert all(abs(places[0] - 180) < 32 for places in frames if places[0])


@pytest.mark.parametrize(("colour", "number"), [(RED, 0), (GREEN, 1)])
def test_whoever_returns_has_their_own_number_and_a_stranger_a_new_one(colour, number):
    leaving = [[small(x)] for x in range(60, -50, -10)]
    frames = follow(leaving + [[]] * 2 * FPS + [[small(400 - 8 * n, colour)] for n in range(20)])
    assert frames[45] == {0: None}
    assert frames[-1] == near({number: 248})


def test_a_small_newcomer_is_picked_up_within_half_a_second():
    newcomer = (1500, 200, 24, 60, *GREEN)
    shown = [scene(large(100), *[newcomer] * (n >= 7), size=(1920, 1080)) for n in range(17)]
    poses = bcn.Predictor().predict(shown, fps=FPS)
    assert [pose.person for pose in poses if pose.frame == 7 + FPS // 2 - 1] == [0, 1]


def test_a_newcomer_is_found_while_frames_overlap(tmp_path):
    with VideoWriter(tmp_path / "a.mp4", 60) as writer:
        for n in range(36):
            writer.write(scene(large(300), *[small(60)] * (n > 3)))
    poses = bcn.Predictor().predict(tmp_path / "a.mp4")
    assert [pose.person for pose in poses[-4:] if pose.person_found] == [0, 1, 0, 1]


def test_a_box_waits_for_a_fade_from_black():
    frames = follow([[]] * 2 * FPS + [[small(180), large(20)]] * FPS, boxes=small(180)[:4])
    assert (frames[0], frames[-1]) == ({0: None}, near({0: 180}))


def test_a_change_of_light_changes_no_number():
    assert follow([[large(100)]] * 5 + [[large(100, GREEN)]] * FPS) == [near({0: 100})] * (5 + FPS)


def test_new_boxes_are_not_smoothed_into_the_old_and_none_mean_nobody():
    boxes = {0: small(60)[:4], 2: large(300)[:4], 3: []}
    frames = follow([[small(60), large(300)]] * 4, boxes=boxes, smooth=True)
    assert [places[0] for places in frames] == [near(60), near(60), near(300), None]
    assert not bcn.Predictor().predict(scene(small(60)), np.zeros((0, 4)))[0].person_found


def test_a_moving_camera_and_a_still_scene(monkeypatch):
    pan_px = 90 * np.sin(np.arange(30) / 5)
    frames = follow([[large(100 + x), small(200 + x), small(260 + x, GREEN)] for x in pan_px])
    assert {number for places in frames for number in places} == {0, 1, 2}
    assert np.diff(list(frames[-1].values())) == near(np.diff(list(frames[0].values())))

    looks = []
    use(monkeypatch, lambda *inputs: looks.append(len(inputs[1])) or rectangle_engine(*inputs))
    follow([[large(100)]] * FPS)
    assert len(looks) == FPS + 3  # one tile, and two looks to find them
    assert max(looks[3:]) < 140


def test_a_file_pairs_and_pushes_agree(tmp_path):
    pairs = [(scene(small(60 + 3 * n), large(300 - 2 * n)), n / 60) for n in range(12)]
    with VideoWriter(tmp_path / "a.mp4") as writer:
        for pair in pairs:
            writer.write(*pair)
    predictor = bcn.Predictor()
    follower = predictor.follow()
    pushed = [pose for pair in pairs for pose in follower.push(*pair)]
    for source in (tmp_path / "a.mp4", iter(pairs)):
        for pose, other in zip(predictor.predict(source), pushed, strict=True):
            assert (pose.frame, pose.person) == (other.frame, other.person)
            assert pose.time_s == pytest.approx(other.time_s)
            np.testing.assert_allclose(pose.pose_2d_px, other.pose_2d_px, atol=2.5)

    before = threading.active_count()
    frames = predictor.stream([tmp_path / "a.mp4"] * 5)
    next(frames)
    frames.close()
    deadline_s = time.monotonic() + 10
    while threading.active_count() > before:
        assert time.monotonic() < deadline_s
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([(scene(), 1.0), (scene(), 1.0)], {}, "later time"),
        ([(scene(), 0.0), scene()], {}, "as a pair"),
        ([scene()], {"fps": 0}, "positive"),
        (["a.mp4"], {"fps": 30}, "images or arrays"),
        (scene(), {"people": 0}, "from 1 to 100"),
        (99, {}, "no camera 99"),
    ],
)
def test_a_bad_stream_is_named(source, options, message):
    with pytest.raises(InputError, match=message):
        bcn.Predictor().predict(source, **options)


def test_frames_that_come_while_one_is_in_use_are_dropped():
    in_use, sent = threading.Event(), threading.Event()

    def camera():
        yield "first", 0.0
        in_use.wait()
        yield from ((name, 0.1) for name in ("dropped", "also dropped", "latest"))
        sent.set()
        raise InputError("unplugged")

    frames = newest(camera())
    assert next(frames)[0] == "first"
    in_use.set()
    sent.wait()
    assert next(frames)[0] == "latest"
    with pytest.raises(InputError, match="unplugged"):
        next(frames)
