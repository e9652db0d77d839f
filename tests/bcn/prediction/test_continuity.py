"""What ends a track and what does not: cuts, flashes, pans, occluders, repeats and new sizes."""

import cv2
import numpy as np
import pytest

import bcn
from bcn.kinematics.recording import Recording
from bcn.media.video_writer import VideoWriter
from bcn.prediction.frame_size import fit_to_first_frame
from tests.bcn.prediction.rectangles import scene, use

FPS = 30
RED, GREEN = (255, 0, 0), (0, 255, 0)
STANDING, SQUATTING, ELSEWHERE = (170, 40, 50, 160), (160, 120, 70, 80), (15, 40, 50, 160)


@pytest.fixture(autouse=True)
def _use_rectangle_engine(monkeypatch):
    use(monkeypatch)


def draw_frame(box=STANDING, colour=RED, seed=0, pan_px=0):
    """Draw a person over a textured background that is too dark to be detected."""
    texture = np.random.default_rng(seed).integers(0, 120, (20, 34, 3), np.uint8)
    background = np.roll(cv2.resize(texture, (400, 240)), pan_px, axis=1)
    person = scene((box[0] + pan_px, *box[1:], *colour))
    return np.where(person.any(axis=2, keepdims=True), person, background)


def get_track_ids(frames, **options):
    """Return the numbers of the people who are found, for each frame."""
    stream = bcn.Predictor().stream(frames, fps=FPS, **options)
    return [[pose.person for pose in poses if pose.person_found] for _, poses in stream]


CUTS = {
    "same pose in another scene": draw_frame(seed=1),
    "jump to another pose": draw_frame(SQUATTING),
    "jump to another position": draw_frame(ELSEWHERE),
}


@pytest.mark.parametrize("people", [None, 1])
@pytest.mark.parametrize("name", CUTS)
def test_cut_starts_new_track(name, people):
    track_ids = get_track_ids([draw_frame()] * 8 + [CUTS[name]] * 6, people=people)
    assert track_ids == [[0]] * 8 + [[]] * 3 + [[1]] * 3


def test_cut_in_file_starts_new_track_while_frames_overlap(tmp_path):
    with VideoWriter(tmp_path / "cut.mp4", 60) as writer:
        for seed in [0] * 16 + [1] * 16 + [2] * 16:
            writer.write(draw_frame(seed=seed))
    poses = bcn.Predictor().predict(tmp_path / "cut.mp4")
    assert [pose.person for pose in poses if pose.frame in (15, 31, 47)] == [0, 1, 2]


def test_cut_is_found_while_camera_pans():
    frames = [draw_frame(seed=index // 8, pan_px=6 * index) for index in range(14)]
    assert get_track_ids(frames)[-1] == [1]


@pytest.mark.parametrize(("colour", "expected"), [(RED, [0]), (GREEN, [])])
def test_box_follows_only_same_appearance_after_cut(colour, expected):
    frames = [draw_frame()] * 8 + [draw_frame(colour=colour, seed=1)] * 12
    assert get_track_ids(frames, boxes=STANDING)[-1] == expected


def draw_occluded_frame(left_px):
    frame, columns = draw_frame(), slice(max(left_px, 0), left_px + 400)
    frame[:, columns] = draw_frame((0, 0, 0, 0), seed=1, pan_px=left_px)[:, columns]
    return frame


INTERRUPTIONS = {
    "flash": [cv2.add(draw_frame(), (60, 60, 60, 0))],
    "white frames": [np.full_like(draw_frame(), 255)] * 5,
    "one frame of another scene": [draw_frame(seed=1)],
    "fast pan": [draw_frame(pan_px=pan_px) for pan_px in (40, 110, 150, 110, 40)],
    "close occluder": [draw_occluded_frame(left_px) for left_px in (-300, -150, 0, 150, 300)],
    "sudden occluder": [draw_frame((140, 20, 110, 200), (90, 90, 90))] * 5,
}


@pytest.mark.parametrize("name", INTERRUPTIONS)
def test_interruption_keeps_track_id(name):
    track_ids = get_track_ids([draw_frame()] * 8 + INTERRUPTIONS[name] + [draw_frame()] * 8)
    assert track_ids[-1] == [0]


def test_fast_pan_keeps_id_of_person_with_moderate_similarity(monkeypatch):
    monkeypatch.setattr("bcn.prediction.appearance.Gallery.evidence", lambda *_: 2.5)
    frames = [draw_frame(pan_px=pan_px) for pan_px in [0] * 8 + [-40, -110] + [-160] * 10]
    assert get_track_ids(frames)[-1] == [0]


def draw_walk(indices):
    """Draw the frames at `indices` of a person who moves 4 pixels per frame."""
    return [draw_frame((20 + 4 * index, *STANDING[1:])) for index in indices]


REPEATS = {
    "freeze of 0.2 s": [*range(10), *[9] * 5, *range(15, 24)],
    "freeze of 0.5 s": [*range(10), *[9] * 15, *range(25, 34)],
    "5 frames/s stored at 30": [index // 6 * 6 for index in range(36)],
}


@pytest.mark.parametrize("name", REPEATS)
def test_repeated_frames_keep_track_id(name, tmp_path):
    with VideoWriter(tmp_path / "repeats.mp4", FPS) as writer:
        for frame in draw_walk(REPEATS[name]):
            writer.write(frame)
    poses = bcn.Predictor().predict(tmp_path / "repeats.mp4")
    assert {pose.person for pose in poses} == {0}
    assert poses[-1].person_found


@pytest.mark.parametrize(
    ("name", "repeat_count"), [("same pose in another scene", 20), ("jump to another pose", 70)]
)
def test_cut_after_motion_and_still_scene_starts_new_track(name, repeat_count):
    frames = draw_walk([*range(28, 38), *[37] * repeat_count]) + [CUTS[name]] * 6
    assert get_track_ids(frames)[-1] == [1]


@pytest.mark.parametrize("shift_px", [20, 40])
def test_camera_bump_keeps_track_id(shift_px):
    frames = [draw_frame()] * 8 + [draw_frame(pan_px=shift_px)] * 6
    assert get_track_ids(frames) == [[0]] * 14


ASPECT_CHANGES = {
    "stretch": lambda frame: cv2.resize(frame, (320, 240)),
    "pillarbox": lambda frame: np.pad(frame, [(0, 0), (100, 100), (0, 0)]),
    "scaled letterbox": lambda frame: np.pad(frame[::2, ::2], [(40, 40), (0, 0), (0, 0)]),
    "off-center crop": lambda frame: frame[:, 20:330].copy(),
    "scaled crop": lambda frame: cv2.resize(frame[:, 80:320], (480, 480)),
}


@pytest.mark.parametrize("change", ASPECT_CHANGES)
def test_aspect_ratio_change_keeps_track_id(change):
    frames = [draw_frame()] * 8 + [ASPECT_CHANGES[change](draw_frame())] * 6
    assert get_track_ids(frames) == [[0]] * 14


@pytest.mark.parametrize("change", ASPECT_CHANGES)
@pytest.mark.parametrize("name", ["same pose in another scene", "jump to another pose"])
def test_cut_with_aspect_ratio_change_starts_new_track(name, change):
    frames = [draw_frame()] * 8 + [ASPECT_CHANGES[change](CUTS[name])] * 6
    assert get_track_ids(frames) == [[0]] * 8 + [[]] * 3 + [[1]] * 3


@pytest.mark.parametrize("size_px", [(200, 120), (1200, 720), (320, 240), (240, 400)])
@pytest.mark.parametrize("options", [{}, {"boxes": STANDING, "smooth": True}])
def test_frame_size_change_keeps_track_id(size_px, options):
    resized = cv2.resize(draw_frame(), size_px, interpolation=cv2.INTER_NEAREST)
    poses = bcn.Predictor().predict([draw_frame()] * 8 + [resized] * 4, fps=FPS, **options)
    assert [(pose.person, pose.person_found) for pose in poses] == [(0, True)] * 12
    expected_xywh = np.array(STANDING) * np.tile(np.divide(size_px, (400, 240)), 2)
    np.testing.assert_allclose(poses[8].pose_2d_px[1], expected_xywh[:2], atol=0.015 * size_px[0])


def test_frame_size_change_scales_focal_length_and_maps_back_to_first_frame():
    first = draw_frame(ELSEWHERE)
    frames = [first] * 2 + [first.repeat(2, axis=0).repeat(2, axis=1)] * 2
    stream = bcn.Predictor().stream(frames, fps=FPS, focal_px=300)
    (_, [expected]), *_, (image, [pose]) = fit_to_first_frame(stream)
    np.testing.assert_array_equal(image, first)
    np.testing.assert_allclose(pose.pose_2d_px, expected.pose_2d_px, atol=2)
    np.testing.assert_allclose(pose.box_xywh, expected.box_xywh, atol=2)
    np.testing.assert_allclose(pose.pose_3d_mm, expected.pose_3d_mm, atol=10)


def test_recording_has_one_coordinate_system_across_frame_sizes(tmp_path):
    frames = [draw_frame()] * 8 + [draw_frame().repeat(2, axis=0).repeat(2, axis=1)] * 8
    (path := tmp_path / "resized.ts").touch()
    recording = Recording.of(path, bcn.Predictor().stream(frames, fps=FPS), None)
    assert np.ptp(recording.tracks[0].pose_2d_px, axis=0).max() < 2
    np.testing.assert_array_equal(recording.camera.centre_px, (200, 120))
    assert np.nanmax(np.abs(recording.drifts[:, 1:])) < 1e-3
