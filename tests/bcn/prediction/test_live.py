"""`bcn live`, with a file for a camera. `benchmarks.live_browser` drives a real browser."""

import io
import json
import os
import signal
import socket
import threading
import urllib.error
import urllib.request
from contextlib import closing
from itertools import chain, cycle

import cv2
import numpy as np
import pytest
from PIL import Image

from bcn.cli.main import main
from bcn.core.errors import InputError
from bcn.media import capture
from bcn.media.capture import camera_frames, newest
from bcn.media.images import read_image
from bcn.media.video_writer import VideoWriter
from bcn.prediction.live import LivePage
from benchmarks.install import save_photo
from tests.bcn import toys

FPS = 60
# A process in the background, as in CI, inherits an ignored SIGINT.
INTERRUPTIBLE = """
import signal, sys
from bcn.cli.main import main
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    save_photo(folder / "photo.png")
    image = read_image(folder / "photo.png")[::5, ::5]
    with VideoWriter(folder / "camera.mp4", FPS) as writer:
        for frame in range(20 * FPS):
            writer.write(np.roll(image, frame // FPS % 2, axis=1))
    return folder / "camera.mp4"


def test_the_page_shows_the_skeleton_and_frames_are_dropped(video):
    process = toys.start_python("-c", INTERRUPTIBLE, "live", video, "--no-browser", "--people=1")
    try:
        address = process.stdout.readline().split()[-1]
        assert address.startswith("http://127.0.0.1:")
        with pytest.raises(urllib.error.HTTPError, match="404"):
            urllib.request.urlopen(address.rsplit("/", 2)[0] + "/guess/after/0")
        assert b"<canvas" in urllib.request.urlopen(address).read()
        facts = {"frame": -1}
        while facts["frame"] < 5:
            reply = urllib.request.urlopen(f"{address}after/{facts['frame']}")
            facts = json.loads(reply.headers["Facts"]) or facts
        assert facts["people"] == [0]
        assert facts["frame"] < round(facts["time_s"] * FPS)
        red, _, blue = np.array(Image.open(io.BytesIO(reply.read())))[:, :640].T
        assert ((red < 60) & (blue > 220)).sum() > 500
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in toys.finish(process, status=130)
    finally:
        process.kill()


def test_mistakes_are_named(video, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            ([str(video), f"--port={taken.getsockname()[1]}"], "Leave out --port"),
            ([str(video.with_name("photo.png"))], "is a still"),
            ([str(video), "--port=99999"], "from 0 to 65535. Leave"),
            (["missing.mp4"], "No such file"),
            (["99"], "no camera 99"),
        ]:
            assert main(["live", *arguments, "--no-browser"]) == 2
            assert message in capsys.readouterr().err


def test_a_stalled_source_does_not_hold_up_a_stop():
    stalled, resumed, closed = threading.Event(), threading.Event(), threading.Event()

    def source():
        try:
            yield np.zeros((1, 1, 3), np.uint8), 0.0
            stalled.set()
            resumed.wait(30)
            yield np.zeros((1, 1, 3), np.uint8), 30.0
        finally:
            closed.set()

    frames = newest(source())
    next(frames)
    assert stalled.wait(30)
    frames.close()
    assert not closed.is_set()
    resumed.set()
    assert closed.wait(30)


class MockCamera:
    """Replies to each read with the next of `images`, and then with None."""

    def __init__(self, images=(), height_px=480, is_open=True):
        self.images, self.is_open = iter(images), is_open
        self.properties = {cv2.CAP_PROP_FRAME_HEIGHT: height_px}
        self.get, self.set = self.properties.get, self.properties.__setitem__

    def isOpened(self):
        return self.is_open

    def read(self):
        image = next(self.images, None)
        return image is not None, image

    def release(self):
        self.is_open = False


def test_a_camera_gives_rgb_and_is_released_when_it_is_unplugged(monkeypatch):
    camera = MockCamera([np.array([[[1, 2, 3]]], np.uint8)])
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: camera)
    monkeypatch.setattr(capture, "CAMERA_TIMEOUT_S", 0.1)
    frames = camera_frames(0)
    image, time_s = next(frames)
    assert (image.tolist(), time_s) == ([[[3, 2, 1]]], 0)
    with pytest.raises(InputError, match="stopped sending"):
        next(frames)
    assert not camera.is_open


def test_camera_retries_empty_reads(monkeypatch):
    images = chain([None, None], cycle([np.ones((1, 1, 3), np.uint8), None]))
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: MockCamera(images))
    with closing(camera_frames(0)) as frames:
        assert [next(frames)[0].max() for _ in range(3)] == [1, 1, 1]


@pytest.mark.parametrize(("default_px", "expected_px"), [(480, 720), (1080, 1080)])
def test_camera_is_asked_for_at_least_720p(default_px, expected_px, monkeypatch):
    camera = MockCamera(height_px=default_px)
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: camera)
    camera_frames(0).close()
    assert camera.get(cv2.CAP_PROP_FRAME_HEIGHT) == expected_px


def test_camera_backend_advice_reaches_stderr(monkeypatch, capfd):
    def open_unauthorized_camera(index):
        os.write(2, b"OpenCV: not authorized to capture video\n")
        return MockCamera(is_open=False)

    monkeypatch.setattr(cv2, "VideoCapture", open_unauthorized_camera)
    with pytest.raises(InputError, match="Privacy & Security > Camera"):
        camera_frames(0)
    assert "not authorized" in capfd.readouterr().err


def test_live_page_starts_without_reverse_dns_lookup(monkeypatch):
    monkeypatch.setattr(socket, "getfqdn", lambda *_: pytest.fail("reverse DNS lookup"))
    with LivePage("camera") as page:
        assert b"<canvas" in urllib.request.urlopen(page.address).read()
