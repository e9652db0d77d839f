"""Videos with known content, timing and damage."""

from fractions import Fraction

import av
import numpy as np

TS_PACKET_BYTES = 188


def encode_video(path, images, fps=25, codec="libx264", options=(), tags=(), timestamps=None):
    """Write RGB `images`, at `timestamps` in units of 1 / `fps`."""
    muxer_options = {"movflags": "use_metadata_tags"} if path.suffix == ".mp4" else {}
    with av.open(path, "w", options=muxer_options) as container:
        container.metadata.update(tags)
        height_px, width_px = images[0].shape[:2]
        stream = container.add_stream(
            codec, fps, {"b": "2M", "g": "10"} | dict(options), width=width_px, height=height_px
        )
        for image, timestamp in zip(images, timestamps or range(len(images)), strict=True):
            frame = av.VideoFrame.from_ndarray(image)
            frame.pts, frame.time_base = timestamp, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def encode_interlaced_video(path, fields, field_order="tff", rotation_deg=0):
    """Weave consecutive pairs of the full-size RGB `fields` into H.264 at 25 frames/s."""
    second_rows = slice(int(field_order == "tff"), None, 2)
    images = [first.copy() for first in fields[::2]]
    for image, second in zip(images, fields[1::2], strict=True):
        image[second_rows] = second[second_rows]
    height_px, width_px = images[0].shape[:2]
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(None, width_px, height_px, "yuv420p", time_base=Fraction(1, 25)),
        graph.add("setfield", field_order),
        graph.add("buffersink"),
    ).configure()
    with av.open(path, "w") as container:
        encoder_options = {"flags": "+ildct+ilme", "crf": "8"}
        stream = container.add_stream(
            "libx264", 25, encoder_options, width=width_px, height=height_px
        )
        stream.set_display_rotation(rotation_deg)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image).reformat(format="yuv420p")
            frame.pts, frame.time_base = index, Fraction(1, 25)
            graph.vpush(frame)
            container.mux(stream.encode(graph.vpull()))
        container.mux(stream.encode(None))
    return path


def get_packet_spans(path):
    """Return each video packet's byte offset and size."""
    with av.open(path) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def drop_transport_packet(path, frame_index):
    """Remove the second MPEG-TS packet of a frame, as a lossy network would."""
    offset, size_bytes = get_packet_spans(path)[frame_index]
    assert size_bytes > 2 * TS_PACKET_BYTES
    content, start = path.read_bytes(), offset + TS_PACKET_BYTES
    path.write_bytes(content[:start] + content[start + TS_PACKET_BYTES :])
    return path


def add_noise(images):
    """Add seeded dark noise, so that every frame takes several MPEG-TS packets."""
    rng = np.random.default_rng(0)
    return [np.maximum(image, rng.integers(0, 60, image.shape, np.uint8)) for image in images]
