import struct
import zlib

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from bcn.core.errors import InputError
from bcn.media.images import ImageFile, read_image
from tests.bcn import toys
from tests.data.layouts import cut_short

COLOURS = np.array([[[255, 0, 0], [0, 255, 0], [0, 0, 255]], [[0] * 3, [128] * 3, [255] * 3]])
PICTURE = COLOURS.repeat(32, axis=0).repeat(32, axis=1).astype(np.uint8)


def colours(image):
    return image[16::32, 16::32].astype(int)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("RGB", "JPEG"),
        ("CMYK", "JPEG"),
        ("RGBA", "PNG"),
        ("P", "PNG"),
        ("RGB", "WEBP"),
        ("RGB", "TIFF"),
    ],
)
def test_colour_modes_under_any_name(mode, kind, tmp_path):
    path = tmp_path / "фото 100%.dat"
    Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE).save(path, kind)
    image = read_image(path)
    assert (image.dtype, image.shape, image.flags.writeable) == (np.uint8, PICTURE.shape, True)
    np.testing.assert_allclose(colours(image), COLOURS, atol=4)


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_grey_and_16_bit_png(grey, scale, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), (PICTURE[..., 0] if grey else PICTURE[..., ::-1]) * scale)
    expected = PICTURE[..., [0, 0, 0]] if grey else PICTURE
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), expected)


def test_what_is_transparent_is_white(tmp_path):
    Image.new("RGBA", (2, 2), (9, 9, 9, 0)).save(tmp_path / "a.png")
    assert (read_image(tmp_path / "a.png") == 255).all()


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize(
    ("orientation", "mirrored", "turns"),
    [(1, 0, 0), (2, 1, 0), (3, 0, 2), (4, 1, 2), (5, 1, 1), (6, 0, 3), (7, 1, 3), (8, 0, 1)],
)
def test_exif_orientation(orientation, mirrored, turns, name, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PICTURE).save(tmp_path / name, exif=exif)
    expected = np.rot90(COLOURS[:, ::-1] if mirrored else COLOURS, turns)
    np.testing.assert_allclose(colours(read_image(tmp_path / name)), expected, atol=4)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".bmp", ".avif"])
@pytest.mark.parametrize("share", [0, 0.01, 0.9])
def test_a_truncated_image_is_refused(suffix, share, tmp_path):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)).save(path)
    cut_short(path, share)
    with pytest.raises(InputError, match=f"a{suffix} is .*damaged"):
        read_image(path)


def stating_size(path, side_px):
    Image.new("L", (1, 1)).save(path)
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side_px, side_px)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    return path


@pytest.mark.filterwarnings("error")
def test_the_size_limit_is_above_phone_cameras_and_is_checked_in_the_header(tmp_path):
    with ImageFile(stating_size(tmp_path / "a.png", 15_000)) as file:
        assert file.frame_count == 1
    with pytest.raises(InputError, match=r"50000 x 50000 pixels, and the limit is 250 million"):
        read_image(stating_size(tmp_path / "a.png", 50_000))


def write_heic(path, quarter_turns=0):
    """One HEVC picture in the least of ISO 23008-12's boxes."""

    def box(kind, *parts):
        return struct.pack(">I", 8 + sum(map(len, parts))) + kind + b"".join(parts)

    with av.open(path, "w", "mp4") as container:
        stream = container.add_stream("libx265", 1, {"x265-params": "log-level=0"})
        stream.codec_context.height, stream.codec_context.width = PICTURE.shape[:2]
        [packet] = stream.encode(av.VideoFrame.from_ndarray(PICTURE)) + stream.encode(None)
        packet.dts = 0  # x265 leaves it unset for a single frame
        container.mux(packet)
    with av.open(path) as container:
        settings = container.streams.video[0].codec_context.extradata
        data = bytes(next(container.demux()))
    start, plain = box(b"ftyp", b"heic\0\0\0\0mif1heic"), bytes(4)
    properties = [
        box(b"hvcC", settings),
        box(b"ispe", plain, struct.pack(">II", *PICTURE.shape[1::-1])),
        box(b"irot", bytes([quarter_turns])),
    ]
    uses = box(b"ipma", plain, struct.pack(">IH4B", 1, 1, 3, 0x81, 2, 0x83))
    meta = [
        box(b"hdlr", bytes(8), b"pict", bytes(13)),
        box(b"pitm", plain, b"\0\1"),
        box(b"iloc", plain, struct.pack(">5HII", 0x4400, 1, 1, 0, 1, len(start) + 8, len(data))),
        box(b"iinf", plain, b"\0\1", box(b"infe", b"\2\0\0\0\0\1\0\0hvc1\0")),
        box(b"iprp", box(b"ipco", *properties), uses),
    ]
    path.write_bytes(start + box(b"mdat", data) + box(b"meta", plain, *meta))
    return path


@pytest.mark.parametrize("turns", [0, 3])
def test_heic(turns, tmp_path):
    path = write_heic(tmp_path / "a.heic", turns)
    np.testing.assert_allclose(colours(read_image(path)), np.rot90(COLOURS, turns), atol=25)
    cut_short(path, 0.9)
    with pytest.raises(InputError, match="damaged"):
        read_image(path)


def test_pillow_is_left_as_the_host_has_it(tmp_path):
    code = """
import pathlib, sys
from PIL import Image
Image.init()
before = Image.MAX_IMAGE_PIXELS, set(Image.OPEN)
from bcn.media.images import read_image
read_image(pathlib.Path(sys.argv[1]))
assert (Image.MAX_IMAGE_PIXELS, set(Image.OPEN)) == before
"""
    toys.finish(toys.start_python("-c", code, write_heic(tmp_path / "a.heic")))


@pytest.mark.parametrize(
    ("suffix", "times_s"),
    [*((suffix, [0, 0.04, 0.24]) for suffix in ("webp", "png", "avif")), ("tif", [0, 0, 0])],
)
def test_every_frame_or_page_is_read(suffix, times_s, tmp_path):
    first, *rest = (Image.new("RGB", (32, 32), (grey,) * 3) for grey in (50, 120, 200))
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=rest, duration=[40, 200, 10])
    with ImageFile(tmp_path / f"a.{suffix}") as file:
        frames = [(image.mean(), time_s) for image, time_s in file.timed_frames()]
    np.testing.assert_allclose(frames, np.column_stack([[50, 120, 200], times_s]), rtol=0.03)


def test_a_jpeg_s_preview_is_no_frame(tmp_path):
    image = Image.fromarray(PICTURE)
    image.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[image.reduce(4)])
    with ImageFile(tmp_path / "a.jpg") as file:
        assert [frame.shape for frame, _ in file.timed_frames()] == [PICTURE.shape]
