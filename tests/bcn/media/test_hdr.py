import av
import numpy as np
import pytest

from bcn.media.hdr import BT2020, HLG, PQ, tone_map
from bcn.media.video import Video

COLOURS = np.array([[16] * 3, [64] * 3, [128] * 3, [220] * 3, [200, 140, 110], [70, 110, 190]])
BT709_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]


def signal(nits, transfer):
    """ITU-R BT.2100's encoding of display light [..., 3], from 0 to 1."""
    if transfer == PQ:
        power = (nits / 10_000) ** (2610 / 16384)
        return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    luminance = (nits / 1000) @ [[0.2627], [0.6780], [0.0593]]
    scene = nits / 1000 * luminance ** (1 / 1.2 - 1)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_an_hdr_video_gives_the_colours_of_the_ordinary_one(transfer, tmp_path):
    nits = 203 * (COLOURS / 255) ** 2.4 @ np.transpose(BT709_TO_BT2020)
    rgb48 = (65535 * signal(nits, transfer))[None].repeat(32, 0).repeat(32, 1).astype(np.uint16)
    frame = av.VideoFrame.from_ndarray(rgb48, "rgb48le").reformat(
        format="yuv420p10le", dst_colorspace="bt2020", dst_color_range="MPEG"
    )
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"}, height=32, width=192)
        codec = stream.codec_context
        codec.pix_fmt = "yuv420p10le"
        codec.color_trc, codec.color_primaries, codec.colorspace = transfer, BT2020, 9
        container.mux(stream.encode(frame) + stream.encode(None))
    with Video(tmp_path / "a.mp4") as video:
        [image] = video.frames()
    errors = np.abs(image[16, 16::32] - COLOURS)
    assert errors.mean() < 4
    assert errors.max() < 12


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_highlights_keep_their_order(transfer):
    nits = np.array([150.0, 203, 300, 700])[None, :, None].repeat(3, 2)
    greys = tone_map(np.rint(255 * signal(nits, transfer)).astype(np.uint8), transfer, BT2020)
    assert (np.diff(greys[0, :, 1].astype(int)) > 0).all()
