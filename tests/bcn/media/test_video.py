from fractions import Fraction

import av
import numpy as np
import pytest

from bcn.body.crop import crop
from bcn.core.errors import InputError
from bcn.media import images
from bcn.media.opening import open_media
from bcn.media.video import Video
from bcn.media.video_writer import VideoWriter
from tests.data.layouts import cut_short

COUNT = 40
ENCODER_OPTIONS = {
    "libx264": {"preset": "superfast", "b_strategy": "0", "sc_threshold": "0"},
    "libvpx": {"deadline": "realtime"},
}


def picture(number, height=48, width=64):
    """Noise, so that frames have weight, with a red corner and the frame's number as a grey."""
    image = np.random.default_rng(number).integers(100, 140, (height, width, 3), np.uint8)
    image[:16, :16], image[-16:, -16:] = (255, 0, 0), 6 * number
    return image


def numbers(frames):
    return [round(frame[-8:, -8:].mean() / 6) for frame in frames]


def write(path, codec="libx264", rotation=0, aspect=1, sound_s=0, size=(48, 64), **flips):
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    settings = {"b": "2M"} | ENCODER_OPTIONS.get(codec, {})
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 25, settings, height=size[0], width=size[1])
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        stream.set_display_rotation(rotation, **flips)
        sound = container.add_stream("aac", 8000) if sound_s else None
        for number in range(COUNT):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(number, *size))))
        container.mux(stream.encode(None))
        if sound:
            silence = np.zeros((1, 8000 * sound_s), np.float32)
            frame = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            frame.sample_rate, frame.pts = 8000, 0
            container.mux(sound.encode(frame) + sound.encode(None))
    return path


def read(path, wanted=None):
    with Video(path) as video:
        return list(video.frames(wanted))


KINDS = [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mpeg4"), ("a.webm", "libvpx")]


def timed(path):
    with open_media(path) as video:
        return zip(*video.timed_frames(), strict=True)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *KINDS,
        *((f"a.{suffix}", "libx264") for suffix in ("mts", "ts", "m2ts", "flv", "avi")),
        *[("a.mpg", "mpeg2video"), ("a.wmv", "wmv2")],
    ],
)
def test_every_frame_comes_in_order_with_its_time(name, codec, tmp_path):
    frames, times_s = timed(write(tmp_path / name, codec))
    assert numbers(frames) == list(range(COUNT))
    # An MPEG program stream stamps only some frames.
    np.testing.assert_allclose(times_s, np.arange(COUNT) / 25, atol=0.041 * (name == "a.mpg"))


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.webm", "libvpx")])
def test_uneven_times_count_from_the_first_whatever_rate_is_stated(name, codec, tmp_path):
    times_ms = [500, 533, 570, 900, 910, 2500]
    with av.open(tmp_path / name, "w") as container:
        stream = container.add_stream(codec, 1000, height=48, width=64)
        for time_ms in times_ms:
            frame = av.VideoFrame.from_ndarray(picture(0))
            frame.pts = time_ms
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    _, times_s = timed(tmp_path / name)
    np.testing.assert_allclose(times_s, (np.array(times_ms) - 500) / 1000)


def test_time_goes_on_where_recordings_were_joined(tmp_path):
    part = write(tmp_path / "a.mpg", "mpeg2video").read_bytes()
    (tmp_path / "b.mpg").write_bytes(2 * part)
    _, times_s = timed(tmp_path / "b.mpg")
    assert (np.diff(times_s) > 0).all()
    np.testing.assert_allclose(times_s, np.arange(2 * COUNT) / 25, atol=0.1)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("flip", ["hflip", "vflip"])
def test_a_reflection_follows_the_rotation_as_in_ffmpeg(turns, flip, tmp_path):
    (stored,) = read(write(tmp_path / "a.mp4"), [0])
    expected = np.flip(np.rot90(stored, turns), int(flip == "hflip"))
    path = write(tmp_path / "b.mp4", rotation=90 * turns, **{flip: True})
    np.testing.assert_array_equal(read(path, [0])[0], expected)
    window = np.array([0.0, 0, 48])
    with Video(path) as video:
        np.testing.assert_array_equal(next(video.crops([0], [window], 48)), expected[:48, :48])


def test_wanted_frames_end_with_the_video(tmp_path):
    assert numbers(read(write(tmp_path / "a.mp4"), [0, 7, 8, 39, 40, 99])) == [0, 7, 8, 39]


@pytest.mark.parametrize(
    ("rotation", "shape", "red_at"),
    [(90, (64, 48), (-8, 8)), (180, (48, 64), (-8, -8)), (-90, (64, 48), (8, -8))],
)
def test_rotation_is_anticlockwise_as_in_ffmpeg(rotation, shape, red_at, tmp_path):
    (frame,) = read(write(tmp_path / "a.mp4", rotation=rotation), [0])
    assert frame.shape[:2] == shape
    np.testing.assert_allclose(frame[red_at], (255, 0, 0), atol=20)


@pytest.mark.parametrize(
    ("name", "codec", "rotation"),
    [*((*kind, 0) for kind in KINDS), ("a.mp4", "libx264", 90), ("a.avi", "libx264", 0)],
)
def test_crops_equal_those_of_whole_frames(name, codec, rotation, tmp_path):
    path = write(tmp_path / name, codec, rotation, size=(250, 300))
    wanted = [0, 1, 2, *range(5, COUNT + 9, 3)]
    windows = np.random.default_rng(0).uniform((-40, -40, 10), (260, 220, 200), (len(wanted), 3))
    expected = [crop(*pair, 32) for pair in zip(read(path, wanted), windows, strict=False)]
    with Video(path) as video:
        np.testing.assert_array_equal(list(video.crops(wanted, windows, 32)), expected)


def test_crops_are_not_numbered_by_timestamps_that_ignore_reordering(tmp_path):
    """Copying a stream from a container without timestamps leaves them in stored order."""
    with av.open(write(tmp_path / "a.mp4")) as source, av.open(tmp_path / "b.mp4", "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux() if packet.size]
        times = [packet.pts for packet in packets]
        assert times != sorted(times)
        for packet, time in zip(packets, sorted(times), strict=True):
            packet.stream, packet.pts, packet.dts = stream, time, time
            copy.mux(packet)
    wanted = list(range(0, COUNT, 5))
    with Video(tmp_path / "b.mp4") as video:
        assert numbers(video.crops(wanted, np.tile([16.0, 0, 48], (8, 1)), 48)) == wanted


def test_pixels_are_made_square(tmp_path):
    assert read(write(tmp_path / "a.mp4", aspect=2), [0])[0].shape == (48, 128, 3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_sound_that_outlasts_the_picture_is_not_truncation(name, tmp_path):
    assert len(read(write(tmp_path / name, sound_s=4))) == COUNT


@pytest.mark.parametrize(("name", "codec"), [*KINDS, ("a.mov", "libx264")])
@pytest.mark.parametrize("share", [0, 0.7])
def test_a_truncated_video_is_refused(name, codec, share, tmp_path):
    cut_short(write(tmp_path / name, codec), share)
    with pytest.raises(InputError, match=f"{name} is cut short"):
        read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_video_opens_with_tags_that_are_not_utf8(name, tmp_path):
    path = write(tmp_path / name)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4v\xff"))
    assert len(read(path)) == COUNT


def test_a_playlist_is_not_followed(tmp_path):
    write(tmp_path / "other.mp4")
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InputError, match="not a video"):
        read(tmp_path / "a.mp4")


def test_frames_past_the_pixel_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="64 x 48 pixels"):
        Video(write(tmp_path / "a.mp4"))


def test_the_writer_makes_what_browsers_play_from_odd_sizes(tmp_path):
    path = tmp_path / "clip: 100%d.mp4"
    with VideoWriter(path, 30000 / 1001) as writer:
        for number in range(COUNT):
            writer.write(picture(number, 47, 63))
    with av.open(path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 64, 48)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    with Video(path) as video:
        assert (video.fps, video.frame_count) == (pytest.approx(29.97, abs=0.01), COUNT)
        assert numbers(video.frames()) == list(range(COUNT))


def test_an_interrupted_writer_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), VideoWriter(tmp_path / "a.mp4", 25) as writer:
        writer.write(picture(0))
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
