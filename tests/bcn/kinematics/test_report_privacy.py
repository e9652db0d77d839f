"""Which pixels and tags of a video reach the disk."""

import base64
import io
import json
import re
import signal
import tempfile
from pathlib import Path

import av
import numpy as np
import pytest

import bcn
from bcn.cli.main import main
from bcn.kinematics.files import folder
from bcn.kinematics.measuring import motions
from bcn.kinematics.recording import Recording
from tests.bcn.kinematics import acting
from tests.bcn.media.encoding import encode_video
from tests.bcn.prediction.rectangles import scene, use

FRAME_COUNT = 120


def read_report(directory):
    page = (directory / "report.html").read_text(encoding="utf-8")
    data, video = re.findall(r'<script id="\w+"[^>]*>(.*?)</script>', page)
    return json.loads(data), base64.b64decode(video)


def generate_frames(fps, visible_ranges):
    """Yield frames whose 8 vertical stripes are their index in binary, with each person's poses."""
    time_s = np.arange(FRAME_COUNT) / fps
    joints_mm = acting.squat(time_s)[0]
    people = [acting.poses_of(joints_mm, time_s, person=n) for n in range(len(visible_ranges))]
    for index, poses in enumerate(zip(*people, strict=True)):
        stripes = 255 * np.unpackbits(np.uint8(index)).repeat(acting.SHAPE[1] // 8)
        yield (
            np.broadcast_to(stripes[:, None], acting.SHAPE).copy(),
            [p if index in visible_ranges[p.person] else acting.unseen(p) for p in poses],
        )


@pytest.fixture
def video_path(tmp_path, monkeypatch):
    use(monkeypatch)
    monkeypatch.chdir(tmp_path)
    tags = {"location": "+40.680-074.500/", "title": "PRIVATE"}
    return encode_video(Path("a.mp4"), [scene((100, 40, 50, 150))] * 8, 10, tags=tags)


@pytest.mark.parametrize("fps", [30, 60])
def test_each_report_embeds_exactly_the_frames_that_it_shows(fps, tmp_path):
    visible_ranges = [range(0, 45), range(27, 70), range(77, FRAME_COUNT), range(FRAME_COUNT)]
    recording = Recording.of(Path(__file__), generate_frames(fps, visible_ranges), None)
    for motion, visible_range in zip(motions(recording), visible_ranges, strict=True):
        motion.save(tmp_path / str(motion.person))
        data, mp4 = read_report(tmp_path / str(motion.person))
        # An edit list would hide frames from players, and leave them in the file.
        with av.open(io.BytesIO(mp4), options={"ignore_editlist": "1"}) as container:
            frames = list(container.decode(video=0))
        stripes = [frame.to_ndarray(format="gray")[60, 10::20] > 128 for frame in frames]
        assert np.packbits(stripes).tolist() == data["frame"]
        assert set(data["frame"]) <= set(visible_range)
        times_s = [data["videoStart"] + frame.time for frame in frames]
        assert times_s == pytest.approx(data["time"], abs=1e-3)


def test_report_has_no_tags_of_the_source(video_path):
    assert b"PRIVATE" in video_path.read_bytes()
    bcn.measure_motion(video_path)[0].save("out")
    _, mp4 = read_report(Path("out"))
    assert not re.search(rb"PRIVATE|40\.680|loci", mp4)
    with av.open(io.BytesIO(mp4)) as container:
        assert [stream.type for stream in container.streams] == ["video"]


def test_no_video_replaces_report_with_one_that_has_only_data(video_path):
    assert main(["motion", "a.mp4", "--out=out"]) == 0
    expected_data, mp4 = read_report(Path("out/person_0"))
    assert mp4
    assert main(["motion", "a.mp4", "--out=out", "--no-video"]) == 0
    assert read_report(Path("out/person_0")) == (expected_data, b"")
    bcn.measure_motion(video_path)[0].save("python", include_video=False)
    assert read_report(Path("python")) == (expected_data, b"")


def test_recording_keeps_no_temporary_file_that_a_kill_would_leave(tmp_path, monkeypatch):
    def check_between_frames():
        for frame in generate_frames(30, [range(FRAME_COUNT)]):
            yield frame
            assert not list(tmp_path.iterdir())

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert Recording.of(Path(__file__), check_between_frames(), None).preview


def test_sigterm_while_saving_leaves_no_partial_file(video_path, monkeypatch):
    write_report = folder.write_report

    def write_report_and_terminate(*arguments):
        write_report(*arguments)
        assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(folder, "write_report", write_report_and_terminate)
    assert main(["motion", "a.mp4", "--out=out"]) == 128 + signal.SIGTERM
    assert {path.name for path in Path("out/person_0").iterdir()} == set(folder.FILE_NAMES)
