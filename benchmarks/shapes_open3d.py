"""Open3D's FPFH, RANSAC and ICP, for `benchmarks.shapes`. Runs in an environment of its own.

python shapes_open3d.py PAIRS.npz MOTIONS.npz

The settings are those of Open3D's tutorial on global registration, in voxels, and then
point-to-plane ICP at two distances.
"""

import sys
import time

import numpy as np
import open3d as o3d

registration = o3d.pipelines.registration


def near(radius: float, most: int) -> o3d.geometry.KDTreeSearchParamHybrid:
    return o3d.geometry.KDTreeSearchParamHybrid(radius=radius, max_nn=most)


def align(first: np.ndarray, second: np.ndarray, voxel: float) -> np.ndarray:
    clouds = [o3d.geometry.PointCloud(o3d.utility.Vector3dVector(p)) for p in (first, second)]
    thinned = [cloud.voxel_down_sample(voxel) for cloud in clouds]
    for cloud in thinned:
        cloud.estimate_normals(near(2 * voxel, 30))
        # FPFH depends on the normals' signs, so they all point away from the centre.
        cloud.orient_normals_towards_camera_location(cloud.get_center())
        cloud.normals = o3d.utility.Vector3dVector(-np.asarray(cloud.normals))
    features = [registration.compute_fpfh_feature(c, near(5 * voxel, 100)) for c in thinned]
    motion = registration.registration_ransac_based_on_feature_matching(
        *thinned,
        *features,
        True,
        1.5 * voxel,
        registration.TransformationEstimationPointToPoint(False),
        3,
        [
            registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
            registration.CorrespondenceCheckerBasedOnDistance(1.5 * voxel),
        ],
        registration.RANSACConvergenceCriteria(100_000, 0.999),
    ).transformation
    clouds[1].estimate_normals(near(2 * voxel, 30))
    to_plane = registration.TransformationEstimationPointToPlane()
    for distance in (1.5 * voxel, 0.4 * voxel):
        motion = registration.registration_icp(*clouds, distance, motion, to_plane).transformation
    return motion


if __name__ == "__main__":
    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
    o3d.utility.random.seed(0)
    with np.load(sys.argv[1]) as given:
        voxel, pairs = float(given["voxel"]), list(zip(given["a"], given["b"], strict=True))
    started = time.process_time()
    motions = [align(a, b, voxel) for a, b in pairs]
    np.savez(sys.argv[2], motions=motions, seconds=time.process_time() - started)
