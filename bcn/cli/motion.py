"""`bcn motion`"""

import argparse
import os
from typing import Any

from bcn.cli.predict import add_capture_fps_argument
from bcn.core.errors import InputError, Stopped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("video", metavar="VIDEO", help="best from a still camera")
    parser.add_argument("--out", required=True, metavar="DIR", help="gets a folder for each person")
    parser.add_argument(
        "--height-m", type=float, metavar="H", help="the main person's; default: an average adult's"
    )
    parser.add_argument("--focal-px", type=float, metavar="F", help="the camera's; default: fitted")
    add_capture_fps_argument(parser)
    parser.add_argument(
        "--no-video", action="store_true", help="leave the video out of the reports"
    )


def run(args: argparse.Namespace) -> None:
    from bcn.core.signals import deferred_signals
    from bcn.kinematics.files import folder
    from bcn.kinematics.recording import as_text
    from bcn.kinematics.track import SHORTEST_STRETCH_S
    from bcn.media.sources import parse_path
    from bcn.motion import measure_motion

    args.video, args.out = parse_path(args.video), parse_path(args.out)
    # What would stop the saving is found before the long work.
    name, video_bytes = as_text(args.video.name), args.video.stat().st_size
    earlier = folder.person_folders(args.out)
    for place, person in earlier.items():
        folder.check_replaceable(place, name, video_bytes, person)
    nearest = next(place for place in (args.out, *args.out.parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{nearest} is not a folder that can be written. Choose another --out.")

    motions = measure_motion(
        args.video, args.height_m, args.focal_px, progress=True, capture_fps=args.capture_fps
    )
    if not motions:
        raise InputError(
            f"Nobody stays in view in {name} for {SHORTEST_STRETCH_S} s, so there is no motion.\n"
            "Film the whole person, from near enough to fill much of the picture."
        )
    places = [folder.person_folder(args.out, motion.person) for motion in motions]
    # A signal's default action would leave a partial report, with its video, in a hidden file.
    with deferred_signals() as signals:
        for motion, place in zip(motions, places, strict=True):
            motion.save(place, include_video=not args.no_video)
        folder.remove_results(set(earlier) - set(places))
    if signals:
        raise Stopped(f"Stopped. The results are in {as_text(args.out)}.", 128 + signals[0])
    # Last, so that a closed pipe loses nobody's files.
    for motion, place in zip(motions, places, strict=True):
        print(_described(motion.summary()), f"Open {as_text(place / 'report.html')}\n", sep="\n")


def _described(summary: dict[str, Any]) -> str:
    from bcn.core.text_tables import aligned

    lines = ["Person {person}, from {start_s:.1f} to {end_s:.1f} s.".format_map(summary)]
    if summary["distance_m"]:
        lines[0] += " Travelled {distance_m} m, at {mean_speed_m_s} m/s.".format_map(summary)
    elif summary["distance_m"] == 0:
        lines[0] += " Stayed in one place."
    rows = [
        [
            name.replace("_", " "),
            *(str(round(angle[f"{key}_deg"])) for key in ("min", "max", "range", "interval")),
            str(angle["repetitions"] or ""),
        ]
        for name, angle in summary["angles"].items()
        if angle["range_deg"] is not None
    ]
    if rows:
        lines.append(
            aligned([["degrees", "least", "most", "range", "90% width", "repetitions"], *rows])
        )
    return "\n".join([*lines, *summary["notes"]])
