"""Writes views of the scene in each layout, with the real containers."""

import json
import pickle
from collections import defaultdict
from functools import cache
from io import BytesIO

import av
import cv2
import h5py
import numpy as np
from cdflib import cdfwrite
from scipy.spatial.transform import Rotation

from bcn.body.skeleton import SKELETON
from tests.data.scene import CAMERA_IDS, LENSES, VIEWS, placement, with_32_joints

POSE_KINDS = ("D2_Positions", "D3_Positions", "D3_Positions_mono", "D3_Positions_mono_universal")
# Where the videos, and poses of each kind, lie in the trees that people have.
TREES = {
    "plain": ("S{n}/Videos", "S{n}/MyPoseFeatures/{kind}"),
    "flattened": ("extracted/S{n}/Videos", "extracted/S{n}/Poses_{kind}"),
    "by archive": (
        "videos/Videos_S{n}/S{n}/Videos",
        "s{n}/Poses_{kind}_S{n}/S{n}/MyPoseFeatures/{kind}",
    ),
}


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def cut_short(path, share=0.6):
    data = path.read_bytes()
    path.write_bytes(data[: int(share * len(data))])


@cache
def mp4(view, frame_count):
    data = BytesIO()
    with av.open(data, "w", "mp4") as container:
        stream = container.add_stream("libx264", 50, {"preset": "ultrafast", "bf": "2"})
        stream.codec_context.height, stream.codec_context.width = view.image(0).shape[:2]
        for frame in range(frame_count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(view.image(frame))))
        container.mux(stream.encode(None))
    return data.getvalue()


def write_cdf(path, poses):
    """Column-major float32. cdflib's writer records the order, and leaves reordering to us."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    rows = poses.reshape(len(poses), -1).astype(np.float32)
    variable = {"Variable": "Pose", "Data_Type": 44, "Num_Elements": 1, "Rec_Vary": True}
    with cdfwrite.CDF(path, {"Majority": "column_major", "Encoding": 6}) as file:
        file.write_var(
            {**variable, "Dim_Sizes": list(rows.shape), "Compress": 0},
            var_data=np.ascontiguousarray(rows.T).reshape(1, *rows.shape),
        )


def write_metadata(path):
    numbers = []
    for camera in range(4):
        for subject in range(1, 12):
            rotation, position = placement(subject, camera)
            numbers += [*Rotation.from_matrix(rotation).as_euler("XYZ"), *position]
    text = " ".join(map(str, [*numbers, *LENSES.ravel()]))
    return put(path, f"<a><mapping/><w0>[{text}]</w0></a>")


def write_karfly(path):
    intrinsics, extrinsics = {}, defaultdict(dict)
    for camera, (fx, fy, cx, cy, k1, k2, k3, p1, p2) in enumerate(LENSES):
        intrinsics[CAMERA_IDS[camera]] = {
            "calibration_matrix": [[fx, 0, cx], [0, fy, cy], [0, 0, 1]],
            "distortion": [k1, k2, p1, p2, k3],
        }
        for subject in range(1, 12):
            rotation, position = placement(subject, camera)
            fields = {"R": rotation.tolist(), "t": (-rotation @ position)[:, None].tolist()}
            extrinsics[f"S{subject}"][CAMERA_IDS[camera]] = fields
    return put(path, json.dumps({"intrinsics": intrinsics, "extrinsics": extrinsics}))


def write_mmpose_cameras(path):
    cameras = {}
    for camera, lens in enumerate(LENSES[..., None]):
        for subject in range(1, 12):
            rotation, position = placement(subject, camera)
            cameras[f"S{subject}", CAMERA_IDS[camera]] = {
                **dict(zip("fckp", np.split(lens, [2, 4, 7]), strict=True)),
                **{"R": rotation.T, "T": position[:, None] / 1000, "w": 1000, "h": 1000},
            }
    return put(path, pickle.dumps(cameras))


def write_official(root, views=VIEWS, tree="plain", kinds=POSE_KINDS, metadata=True):
    videos, poses = TREES[tree]
    for view in views:
        folder = root / videos.format(n=view.subject)
        # Videos outlast their poses, by far in S9's displaced takes.
        length = view.frame_count * 2 if view.displaced else view.frame_count + 2
        put(folder / f"{view.file_name}.{view.camera_id}.mp4", mp4(view, length))
        put(folder / f"_ALL 1.{view.camera_id}.mp4", b"never opened")
        # Some tools have users rename S1's poses but not its videos.
        name = view.file_name.replace("TakingPhoto", "Photo")
        arrays = view.pose_2d_px, view.world_mm, view.camera_mm, 1.1 * view.camera_mm
        for kind, array in zip(POSE_KINDS, arrays, strict=True):
            stem = name if kind == "D3_Positions" else f"{name}.{view.camera_id}"
            if kind in kinds:
                path = root / poses.format(n=view.subject, kind=kind) / f"{stem}.cdf"
                write_cdf(path, with_32_joints(array))
    if metadata:
        write_metadata(root / "Release-v1.2/metadata.xml")
    return root


def write_moon(root, views=VIEWS, t_is_position=False):
    next_id = 1000  # ids run on across subjects
    for subject in {view.subject for view in views}:
        images, annotations, joints, cameras = [], [], defaultdict(dict), {}
        for view in (view for view in views if view.subject == subject):
            name = (
                f"s_{subject:02}_act_{view.action:02}_subact_{view.take:02}_ca_{view.camera + 1:02}"
            )
            numbers = {
                "action_idx": view.action,
                "subaction_idx": view.take,
                "cam_idx": view.camera + 1,
            }
            for frame, points in enumerate(view.pose_2d_px):
                file_name, next_id = f"{name}/{name}_{frame + 1:06}.jpg", next_id + 1
                put(root / "images" / file_name, view.jpeg(frame))
                images.append(
                    {"id": next_id, "file_name": file_name, "frame_idx": frame, **numbers}
                )
                size = np.ptp(points, axis=0)
                box = [*(points.min(axis=0) - 0.1 * size), *(1.2 * size)]
                annotations.insert(0, {"id": next_id, "image_id": next_id, "bbox": box})
            joints[view.action][view.take] = dict(enumerate(view.world_mm.tolist()))
        for camera, lens in enumerate(LENSES.tolist()):
            rotation, position = placement(subject, camera)
            t = position if t_is_position else -rotation @ position
            cameras[camera + 1] = {
                "R": rotation.tolist(),
                "t": t.tolist(),
                "f": lens[:2],
                "c": lens[2:4],
            }
        data = {"images": images, "annotations": annotations}
        for kind, value in (("data", data), ("joint_3d", joints), ("camera", cameras)):
            put(root / f"annotations/Human36M_subject{subject}_{kind}.json", json.dumps(value))
    return root


def mmpose_arrays(views, step=1):
    names = []
    for view in views:
        name = f"S{view.subject}_{view.file_name.replace(' ', '_')}.{view.camera_id}"
        frames = range(0, view.frame_count, step)
        names += [f"S{view.subject}/{name}/{name}_{frame + 1:06}.jpg" for frame in frames]
    camera_m = np.concatenate([view.camera_mm[::step] / 1000 for view in views])
    points = np.concatenate([view.pose_2d_px[::step] for view in views])
    ones = np.ones((len(names), 17, 1))
    return {
        "imgname": np.array(names),
        "S": np.dstack([camera_m, ones]),
        "part": np.dstack([points, ones]),
    }


def write_mmpose(root, views=VIEWS):
    for view in views:
        for frame, name in enumerate(mmpose_arrays([view])["imgname"]):
            put(root / "images" / name, view.jpeg(frame))
    write_mmpose_cameras(root / "annotation_body3d/cameras.pkl")
    for split, subjects in (("train", range(9)), ("test", (9, 11))):
        for fps in (10, 50):
            if chosen := [view for view in views if view.subject in subjects]:
                path = put(root / f"annotation_body3d/fps{fps}/h36m_{split}.npz", b"")
                np.savez(path, **mmpose_arrays(chosen, 50 // fps))
    return root


def write_fetch(root, views=VIEWS, frames=None):
    """With every frame, as when users edit its sampler, unless `frames` are given."""
    for view in views:
        folder = root / f"processed/S{view.subject}/{view.metadata_name}-{view.take}"
        chosen = np.array(frames or range(view.frame_count))
        for frame in chosen:
            put(folder / f"imageSequence/{view.camera_id}/img_{frame + 1:06}.jpg", view.jpeg(frame))
        with h5py.File(folder / "annot.h5", "w") as file:
            file["pose/2d"] = with_32_joints(view.pose_2d_px[chosen]).astype(np.float32)
            file["pose/3d"] = with_32_joints(view.camera_mm[chosen]).astype(np.float32)
            file["pose/3d-univ"] = 1.1 * file["pose/3d"][()]
            file[f"intrinsics/{view.camera_id}"] = LENSES[view.camera, [0, 2, 1, 3]]
            file["frame"] = chosen + 1
            numbers = view.subject, view.action, view.take, int(view.camera_id)
            for name, number in zip(
                ("subject", "action", "subaction", "camera"), numbers, strict=True
            ):
                file[name] = np.full(len(chosen), number)
    return root


def write_authors(root, views=VIEWS, metadata=True):
    for view in views:
        split = "validation" if view.subject in (9, 11) else "train"
        for frame in range(0, view.frame_count, 5):
            stem = f"S{view.subject}_{view.file_name}.{view.camera_id}_{frame}"
            points, side = view.true_2d_px[frame], 512
            left, top = corner = ((points.min(0) + points.max(0) - side) / 2).astype(int)
            region = view.image(frame)[top : top + side, left : left + side, ::-1]
            image = cv2.resize(region, (256, 256), interpolation=cv2.INTER_AREA)
            put(root / split / f"{stem}.jpg", cv2.imencode(".jpg", image)[1].tobytes())
            np.save(root / split / f"{stem}.npy", with_32_joints(view.world_mm)[frame])
            shares = with_32_joints((points[None] - corner) / side)[0]
            np.save(put(root / f"{split}2d" / f"{stem}.npy", b""), shares)
    if metadata:
        write_metadata(root / "metadata.xml")
    return root


def own_records(root, view=VIEWS[0], count=4):
    """Writes images, and gives a CSV row for each: the last is held out."""
    records = []
    for frame in range(count):
        put(root / f"photos/{frame}.jpg", view.jpeg(frame))
        record = {"file": f"photos/{frame}.jpg", "split": "train" if frame < count - 1 else "test"}
        pose = np.hstack([view.camera_mm[frame], view.pose_2d_px[frame]]).round(2)
        for joint, values in zip(SKELETON.joints, pose.tolist(), strict=True):
            record |= {
                f"{joint}_{axis}": value for axis, value in zip("xyzuv", values, strict=True)
            }
        records.append(record)
    return records


def joints_px(dataset):
    """The stored 2D labels, back in their images."""
    windows = dataset.labels["window_px"][:, None]
    return dataset.labels["pose_2d"] * windows[..., 2:] + windows[..., :2]


def write_csv(path, records):
    rows = [records[0].keys(), *(record.values() for record in records)]
    return put(path, "".join(",".join(map(str, row)) + "\n" for row in rows))
