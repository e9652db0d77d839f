import numpy as np
import pytest

from bcn.core.errors import InputError
from bcn.media.video import Video
from tests.bcn.media.encoding import (
    add_noise,
    drop_transport_packet,
    encode_video,
    get_packet_spans,
)

FRAME_COUNT = 30
IMAGES = add_noise(np.zeros((FRAME_COUNT, 64, 96, 3), np.uint8))
ENCODER_OPTIONS = {
    "libx264": {"bf": "0"},
    "libx265": {"x265-params": "log-level=0:bframes=0"},
    "mpeg2video": {},
}


def read_video(path, thread_count=0):
    with Video(path, thread_count) as video:
        images, times_s = zip(*video.timed_frames(), strict=True)
    return video, np.array(images), np.array(times_s)


@pytest.mark.parametrize("thread_count", [1, 4])
@pytest.mark.parametrize("codec", ENCODER_OPTIONS)
def test_video_continues_after_lost_packet_and_counts_it(codec, thread_count, tmp_path):
    path = encode_video(
        tmp_path / "a.ts",
        IMAGES,
        codec=codec,
        options=ENCODER_OPTIONS[codec],
        timestamps=range(2500, 2500 + FRAME_COUNT),
    )
    intact, expected_images, expected_times_s = read_video(path)
    assert (intact.damaged_frame_count, intact.get_notes()) == (0, [])
    video, images, times_s = read_video(drop_transport_packet(path, 11), thread_count)
    np.testing.assert_array_equal(images[-10:], expected_images[-10:])
    np.testing.assert_allclose(times_s, expected_times_s)
    assert video.damaged_frame_count == 1
    assert "1 frame is damaged or lost, starting near 0.4 s" in video.get_notes()[0]


@pytest.mark.parametrize("thread_count", [1, 4])
def test_video_skips_undecodable_packets_and_keeps_later_times(thread_count, tmp_path):
    path = encode_video(tmp_path / "a.mp4", IMAGES, options={"g": "1"})
    content = bytearray(path.read_bytes())
    for offset, size_bytes in get_packet_spans(path)[12:15]:
        content[offset : offset + size_bytes] = b"\xff" * size_bytes
    path.write_bytes(content)
    video, _, times_s = read_video(path, thread_count)
    np.testing.assert_allclose(times_s, np.r_[:12, 15:FRAME_COUNT] / 25)
    assert video.damaged_frame_count == 3


@pytest.mark.parametrize("codec", ENCODER_OPTIONS)
@pytest.mark.parametrize("second_start_s", [0, 3600])
def test_joined_recordings_are_continuous_and_undamaged(second_start_s, codec, tmp_path):
    parts = [
        encode_video(
            tmp_path / "part.ts",
            IMAGES,
            codec=codec,
            options=ENCODER_OPTIONS[codec],
            timestamps=range(25 * start_s, 25 * start_s + FRAME_COUNT),
        ).read_bytes()
        for start_s in (0, second_start_s)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    video, _, times_s = read_video(tmp_path / "joined.ts")
    np.testing.assert_allclose(times_s, np.arange(2 * FRAME_COUNT) / 25)
    assert video.damaged_frame_count == 0
    with Video(tmp_path / "joined.ts") as video:
        assert len(list(video.frames())) == 2 * FRAME_COUNT


def test_frames_by_index_are_refused_after_lost_packet(tmp_path):
    path = drop_transport_packet(encode_video(tmp_path / "a.ts", IMAGES), 11)
    with Video(path) as video, pytest.raises(InputError, match=r"damaged near frame 1[01], so"):
        list(video.crops([20], np.array([[0.0, 0, 32]]), 32))
