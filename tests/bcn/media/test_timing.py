import numpy as np
import pytest
from PIL import Image

from bcn.media.opening import open_media
from tests.bcn.media.encoding import encode_video

# With dropped frames, so that the average rate is not the nominal one.
TIMESTAMPS = [*range(10), *range(20, 30)]
IMAGES = np.zeros((len(TIMESTAMPS), 16, 16, 3), np.uint8)


@pytest.mark.parametrize(
    ("playback_fps", "tag", "capture_fps", "expected_fps", "expected_note"),
    [
        (30, "240.000000", None, 240, "Times are those of the capture"),
        (15, "60.000000", None, 60, "Times are those of the capture"),
        (30, "2.000000", None, 2, "Times are those of the capture"),
        (30, None, 120, 120, None),
        (30, "240.000000", 30, 30, None),
        (240, "240.000000", None, 240, None),
        (29, "30.000000", None, 29, None),
        (10, "30.000000", None, 10, "give --capture-fps 30"),
        (30, "60.000000", None, 30, "give --capture-fps 60"),
        (20, "60.000000", None, 20, "give --capture-fps 60"),
        *((30, tag, None, 30, None) for tag in ("0", "nan", "-1", "fast")),
    ],
)
def test_frame_times_follow_capture_rate(
    playback_fps, tag, capture_fps, expected_fps, expected_note, tmp_path
):
    tags = {"com.android.capture.fps": tag} if tag else {}
    path = encode_video(tmp_path / "a.mp4", IMAGES, playback_fps, tags=tags, timestamps=TIMESTAMPS)
    with open_media(path, capture_fps) as video:
        times_s = [time_s for _, time_s in video.timed_frames()]
    np.testing.assert_allclose(times_s, np.array(TIMESTAMPS) / expected_fps)
    assert [expected_note in note for note in video.get_notes()] == [True] * bool(expected_note)


def test_capture_rate_tag_is_read_from_matroska(tmp_path):
    path = encode_video(tmp_path / "a.mkv", IMAGES, 30, tags={"com.android.capture.fps": "120"})
    with open_media(path) as video:
        *_, (_, last_s) = video.timed_frames()
    assert last_s == pytest.approx(19 / 120, rel=0.002)


def test_capture_rate_is_accurate_with_millisecond_timestamps(tmp_path):
    with open_media(encode_video(tmp_path / "a.mkv", IMAGES, 60), capture_fps=240) as video:
        *_, (_, last_s) = video.timed_frames()
    assert last_s == pytest.approx(19 / 240, rel=0.002)


def test_capture_rate_replaces_animation_durations(tmp_path):
    first, *later = (Image.new("L", (8, 8), 80 * index) for index in range(3))
    first.save(tmp_path / "a.webp", save_all=True, append_images=later, duration=70)
    with open_media(tmp_path / "a.webp", capture_fps=100) as animation:
        assert [time_s for _, time_s in animation.timed_frames()] == [0, 0.01, 0.02]
