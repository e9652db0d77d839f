"""The part of a recording's preview video that one report shows."""

import io

import av

from bcn.media.video_writer import VideoWriter

_TIME_TOLERANCE_S = 0.001


def extract_clip(preview_mp4: bytes, start_s: float, end_s: float) -> bytes:
    """Encode a time range of a preview as a new video.

    Copying packets would have to begin at a keyframe, and so disclose frames before `start_s`.

    Args:
        preview_mp4: `Recording.preview`.
        start_s, end_s: The times of the first and the last frame to include.

    Returns:
        An MP4 of those frames alone, with `start_s` at time 0.
    """
    clip = io.BytesIO()
    with av.open(io.BytesIO(preview_mp4), "r") as container, VideoWriter(clip) as writer:
        container.seek(round(start_s * av.time_base))
        for frame in container.decode(video=0):
            if frame.time > end_s + _TIME_TOLERANCE_S:
                break
            if frame.time > start_s - _TIME_TOLERANCE_S:
                writer.write_yuv(frame, frame.time - start_s)
    return clip.getvalue()
