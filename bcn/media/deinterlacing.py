"""Progressive frames from interlaced ones, whose odd and even rows are from different times."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby

import av


def deinterlace_frames(
    frames: Iterable[av.VideoFrame], separate_fields: bool, thread_count: int = 0
) -> Iterator[av.VideoFrame]:
    """Deinterlace the frames that the decoder flags as interlaced, with FFmpeg's bwdif filter.

    Args:
        frames: In presentation order. Their size and pixel format may change.
        separate_fields: Yield a full-size frame for each field, and not only for the first.
        thread_count: For the filter; 0 uses every core.

    Yields:
        Progressive frames, whose `time_base` may differ from the input's.
    """
    for _, segment in groupby(frames, lambda frame: (frame.width, frame.height, frame.format.name)):
        for frame in segment:
            if frame.interlaced_frame:
                yield from _run_filter(frame, segment, separate_fields, thread_count)  # noqa: B031
                break
            yield frame


def _run_filter(
    first_frame: av.VideoFrame,
    later_frames: Iterable[av.VideoFrame],
    separate_fields: bool,
    thread_count: int,
) -> Iterator[av.VideoFrame]:
    graph = av.filter.Graph()
    graph.threads = thread_count
    source = graph.add_buffer(
        width=first_frame.width,
        height=first_frame.height,
        format=first_frame.format,
        time_base=first_frame.time_base,
    )
    mode = "send_field" if separate_fields else "send_frame"
    bwdif = graph.add("bwdif", mode=mode, deint="interlaced")
    graph.link_nodes(source, bwdif, graph.add("buffersink")).configure()
    for frame in chain([first_frame], later_frames, [None]):
        graph.vpush(frame)
        while True:
            try:
                yield graph.vpull()
            except (av.BlockingIOError, av.EOFError):
                break
