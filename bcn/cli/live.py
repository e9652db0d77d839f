"""`bcn live`"""

import argparse
from contextlib import closing

from bcn.cli.predict import add_shared_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "camera", nargs="?", default="0", metavar="CAMERA", help="its index, or a video; default: 0"
    )
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1; default: any free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")
    add_shared_arguments(parser)


def run(args: argparse.Namespace) -> None:
    import threading
    import webbrowser

    from bcn.media.capture import camera_frames, newest, played
    from bcn.media.sources import parse_path
    from bcn.prediction.live import LivePage
    from bcn.predictor import Predictor

    path = None if args.camera.isdecimal() else parse_path(args.camera)
    predictor = Predictor(args.model, args.float32)
    follower = predictor.follow(None, args.smooth, args.people, args.focal_px)
    frames = newest(played(path)) if path else camera_frames(int(args.camera))
    with closing(frames), LivePage(predictor.info.axes, args.port) as page:
        for count, (image, time_s) in enumerate(frames):
            page.show(image, follower.push(image, time_s))
            if count:
                continue
            print(f"Showing {page.address}\nCtrl-C stops it. Nothing is recorded.", flush=True)
            if not args.no_browser:  # which may not return until it is closed
                threading.Thread(target=webbrowser.open, args=[page.address], daemon=True).start()
    print("The video has ended.")
