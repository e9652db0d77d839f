"""Prints MediaPipe's poses in mm, as JSON, for some images or one video.

python benchmarks/mediapipe_peer.py [--model full|heavy] INPUT...

It runs in an environment of its own: pip install mediapipe==0.10.14 "numpy<2" "protobuf<5"

The wheel lacks the heavy model, which MediaPipe downloads on first use. To install it offline, copy
pose_landmark_heavy.tflite from the npm package @mediapipe/pose 0.5.1675469404 into
mediapipe/modules/pose_landmark/.
"""

import argparse
import json
from collections.abc import Iterator

import cv2
import mediapipe
import numpy as np

MODEL_COMPLEXITIES = {"full": 1, "heavy": 2}


def video_frames(path: str) -> Iterator[np.ndarray]:
    video = cv2.VideoCapture(path)
    while (frame := video.read()[1]) is not None:
        yield frame


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", metavar="INPUT")
    parser.add_argument("--model", choices=MODEL_COMPLEXITIES, default="full")
    args = parser.parse_args()
    is_video, complexity = args.inputs[0].endswith(".mp4"), MODEL_COMPLEXITIES[args.model]
    solution, poses = mediapipe.solutions.pose, []
    with solution.Pose(static_image_mode=not is_video, model_complexity=complexity) as model:
        for image in video_frames(args.inputs[0]) if is_video else map(cv2.imread, args.inputs):
            found = model.process(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).pose_world_landmarks
            points = zip(solution.PoseLandmark, found.landmark, strict=True) if found else ()
            pose = {name.name.lower(): [1000 * p.x, 1000 * p.y, 1000 * p.z] for name, p in points}
            poses.append(pose or None)
    print(json.dumps(poses))
