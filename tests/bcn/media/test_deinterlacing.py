import numpy as np
import pytest

from bcn.media.video import Video
from tests.bcn.media.encoding import encode_interlaced_video, encode_video

FIELD_COUNT = 16
# A bar that moves by its own width in each field, so that a woven frame shows two striped bars.
FIELDS = np.full((FIELD_COUNT, 64, 160, 3), 30, np.uint8)
for field_index, field in enumerate(FIELDS):
    field[:, 8 * field_index + 8 :][:, :8] = 220


def assert_images_match(images, expected):
    """Woven frames have a mean error of 9."""
    errors = np.abs(np.array(images, int) - expected).mean(axis=(1, 2, 3))
    assert errors.max() < 3


@pytest.mark.parametrize("name", ["a.ts", "a.mp4"])
@pytest.mark.parametrize("field_order", ["tff", "bff"])
def test_separated_fields_match_progressive_frames_and_times(field_order, name, tmp_path):
    path = encode_interlaced_video(tmp_path / name, FIELDS, field_order)
    with Video(path, separate_fields=True) as video:
        images, times_s = zip(*video.timed_frames(), strict=True)
    assert_images_match(images, FIELDS)
    np.testing.assert_allclose(times_s, np.arange(FIELD_COUNT) / 50)
    assert video.output_frame_count == (FIELD_COUNT if name == "a.mp4" else None)


def test_every_reader_gives_first_field_at_the_frame_index_of_the_file(tmp_path):
    path = encode_interlaced_video(tmp_path / "a.mp4", FIELDS)
    with Video(path) as video:
        images, times_s = zip(*video.timed_frames(), strict=True)
    assert_images_match(images, FIELDS[::2])
    np.testing.assert_allclose(times_s, np.arange(FIELD_COUNT // 2) / 25)
    with Video(path) as video:
        np.testing.assert_array_equal(list(video.frames([1, 3])), images[1:4:2])
    with Video(path) as video:
        [crop] = video.crops([2], np.array([[0.0, 0, 64]]), 64)
    np.testing.assert_array_equal(crop, images[2][:, :64])


def test_deinterlacing_keeps_rotation(tmp_path):
    path = encode_interlaced_video(tmp_path / "a.mp4", FIELDS, rotation_deg=90)
    with Video(path) as video:
        assert_images_match(list(video.frames()), np.rot90(FIELDS[::2], axes=(1, 2)))


def test_deinterlacing_follows_changes_of_size_and_scan_type(tmp_path):
    parts = [
        encode_interlaced_video(tmp_path / "a.ts", FIELDS),
        encode_interlaced_video(tmp_path / "b.ts", FIELDS[:, :32]),
        encode_video(tmp_path / "c.ts", FIELDS[:, :32].copy()),
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    with Video(tmp_path / "joined.ts", separate_fields=True) as video:
        images, times_s = zip(*video.timed_frames(), strict=True)
    assert_images_match(images[:FIELD_COUNT], FIELDS)
    assert_images_match(images[FIELD_COUNT:], np.tile(FIELDS[:, :32], (2, 1, 1, 1)))
    assert 0 < np.diff(times_s).min() <= np.diff(times_s).max() < 0.1
