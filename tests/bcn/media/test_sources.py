"""Each kind of input, through the commands and functions that take it."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pytest

import bcn
from bcn.cli.main import main
from bcn.core.errors import InputError
from tests.bcn.prediction.rectangles import clip, photo, predict, use

COMMANDS = [["predict", "--out=out"], ["motion", "--out=out"], ["live", "--no-browser"]]


@pytest.fixture(autouse=True)
def _create_inputs(monkeypatch, tmp_path):
    use(monkeypatch)
    monkeypatch.chdir(tmp_path)
    photo("a.jpg")
    clip("a.mp4", np.arange(8) / 10)


class UnseekableReader:
    def __init__(self, content):
        self.read = io.BytesIO(content).read


def get_boxes(source):
    return [(pose.time_s, *pose.box_xywh) for pose in bcn.Predictor().predict(source)]


@pytest.mark.parametrize("name", ["a.jpg", "a.mp4"])
@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, io.BytesIO, UnseekableReader])
def test_predict_gives_same_poses_for_content_as_for_path(wrap, name):
    assert get_boxes(wrap(Path(name).read_bytes())) == get_boxes(name)


def test_predict_reads_open_file_from_its_start_and_leaves_it_open():
    with Path("a.jpg").open("rb") as file:
        content = file.read()
        poses = bcn.Predictor().predict([file, file, content])
        assert not file.closed
    assert [(pose.file, pose.frame) for pose in poses] == [("a.jpg", 0), ("a.jpg", 0), ("", 2)]


def test_measure_motion_gives_same_result_for_bytes_and_open_file():
    [expected] = bcn.measure_motion("a.mp4")
    with Path("a.mp4").open("rb") as file:
        assert bcn.measure_motion(file)[0].summary() == expected.summary()
    [motion] = bcn.measure_motion(Path("a.mp4").read_bytes())
    assert motion.summary() == expected.summary() | {"video": "<bytes>"}


@pytest.mark.parametrize("name", ["download", "video.jpg"])
def test_video_is_recognized_by_content(name):
    Path(name).write_bytes(Path("a.mp4").read_bytes())
    assert get_boxes(name) == get_boxes("a.mp4")


def test_file_url_is_read():
    url = Path("a.jpg").rename("é 100%.jpg").absolute().as_uri()
    assert get_boxes(url) == get_boxes("é 100%.jpg")
    assert predict(url)["poses"][0]["path"] == "../é 100%.jpg"


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("https://example.invalid/a.mp4", "https://example.invalid/a.mp4 is a URL"),
        ("poses.json", "poses.json is not an image or a video"),
        ("empty.mp4", "empty.mp4 is empty"),
    ],
)
def test_command_names_cause_of_refusal(name, expected_message, command, capsys):
    Path("poses.json").write_text(json.dumps({"poses": []}))
    Path("empty.mp4").touch()
    assert main([*command, name]) == 2
    assert expected_message in capsys.readouterr().err


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_pipe_is_refused_without_blocking():
    os.mkfifo("pipe")
    with pytest.raises(InputError, match="is a pipe or a device"):
        bcn.Predictor().predict("pipe")


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("rtsp://example.invalid/stream", "is a URL"),
        (Path("https://example.invalid/a.jpg"), "is a URL"),
        (b"plain text", "<bytes> is not an image or a video"),
        (b"", "is empty"),
        (io.StringIO("text"), 'mode "rb"'),
    ],
)
def test_python_api_names_cause_of_refusal(source, expected_message):
    for function in (bcn.Predictor().predict, bcn.measure_motion):
        with pytest.raises(InputError, match=expected_message):
            function(source)
