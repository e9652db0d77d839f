import io

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from bcn.cli.main import main
from bcn.core.errors import InputError
from bcn.data.systems.meshes import Mesh, to_unit_sphere
from bcn.systems.shapes import alignment, pretrained, scores
from bcn.systems.shapes.inference import CapsulePoser
from bcn.systems.shapes.symmetry import Symmetry

TURN = Rotation.from_rotvec([2.0, -1.0, 0.7])


def box(sizes, centre=(0, 0, 0)):
    return trimesh.creation.box(sizes).apply_translation(centre)


# No family of the training shapes is like it.
CHAIR = trimesh.util.concatenate(
    [
        box([4, 4, 0.5]),
        box([4, 0.5, 5], [0, 2, 2.5]),
        box([0.6, 4, 0.6], [2, 0, 2]),
        box([1, 1, 3], [0, 0, -1.5]),
    ]
)


def sample(mesh, seed=0, count=2048):
    return Mesh(np.array(mesh.vertices), mesh.faces).sample(count, np.random.default_rng(seed))


def error_deg(motion, turn=TURN):
    return np.degrees((Rotation.from_matrix(motion[:3, :3]) * turn.inv()).magnitude())


def unturned(clouds):
    return np.eye(7)[[3, 3]]


def test_command_aligns_a_mesh_to_a_cut_noisy_scan_far_from_the_origin(tmp_path, capsys):
    points, shift = sample(CHAIR, 1), np.array([4e5, 5e6, 30])
    points = np.random.default_rng(0).normal(points[points[:, 0] > -1.2], 0.04)
    CHAIR.export(tmp_path / "a.stl")
    np.savetxt(tmp_path / "b.xyz", TURN.apply([*points, [90, 0, 0]]) + shift)
    assert main(["shapes", "--align", str(tmp_path / "a.stl"), str(tmp_path / "b.xyz")]) == 0
    printed = capsys.readouterr()
    motion = np.loadtxt(io.StringIO(printed.out))
    assert error_deg(motion) < 1
    np.testing.assert_allclose(motion[:, 3], [*shift, 1], atol=0.05, rtol=0)
    assert len(printed.err.splitlines()) == 1


def test_shipped_capsules_alone_turn_with_the_object():
    capsules, turns = pretrained.load(), Rotation.random(4, rng=0)
    clouds = [turn.apply(to_unit_sphere(sample(CHAIR, seed))) for seed, turn in enumerate(turns)]
    poses = CapsulePoser(capsules.parts, capsules.objects, 16).poses(clouds)
    own = turns.inv() * scores.rotations_of(poses)
    assert np.degrees((own[0].inv() * own).magnitude()).max() < 20


def test_the_fit_overrules_wrong_poses():
    first, second = sample(CHAIR), TURN.apply(sample(CHAIR, 1))
    found = alignment.align(first, second, unturned)
    assert error_deg(found.proposed) > 130 > 2 > error_deg(found.chosen)
    assert error_deg(found.motion) < 0.5
    assert found.overlap > 0.9
    assert error_deg(alignment.align(first, second, unturned, choose=False).motion) > 45


def test_symmetry_a_poor_fit_and_other_units_are_noticed():
    brick = box([1, 2, 4])
    found = alignment.align(sample(brick), TURN.apply(sample(brick, 1)), unturned)
    assert found.rival_deg == pytest.approx(180, abs=2)
    ball = 4 * sample(trimesh.creation.icosphere(2), count=500)
    assert alignment.align(sample(CHAIR, count=500), ball, unturned).overlap < 0.5
    with pytest.raises(InputError, match="1,000 times as large"):
        alignment.align(ball, 1000 * ball, unturned)


def test_a_sparse_scan_keeps_its_shape():
    found = alignment.align(sample(CHAIR, count=150), TURN.apply(sample(CHAIR, 1)), unturned)
    assert error_deg(found.motion) < 1
    assert found.overlap > 0.95


@pytest.mark.parametrize(
    ("first", "second", "doubt"),
    [
        (sample(CHAIR), sample(trimesh.creation.cone(3, 6)), "differ in shape or size"),
        (sample(box([1, 2, 4])), sample(box([1, 2, 4]), 1), "symmetric"),
        (sample(CHAIR) * [1, 1, 0], sample(CHAIR, 1) * [1, 1, 0], "flat"),
        (sample(CHAIR, count=80), sample(CHAIR, 1), "only 80 points"),
    ],
    ids=["unrelated", "symmetric", "flat", "sparse"],
)
def test_doubtful_results_are_not_presented_as_good(first, second, doubt):
    found = alignment.align(first, second := TURN.apply(second), unturned)
    assert doubt in " ".join(alignment.doubts(first, second, found))


def test_a_partial_overlap_is_doubted():
    first, second = (sample(trimesh.creation.icosphere(2), seed) for seed in (0, 1))
    found = alignment.Alignment(*[np.eye(4)] * 3, overlap=0.6, gap=0, rival_deg=None)
    [doubt] = alignment.doubts(first[first[:, 0] > -0.4], second[second[:, 0] < 0.4], found)
    assert "no match" in doubt


@pytest.mark.parametrize("option", ["--out=x", "--steps=3", "--data=x", "--same-points"])
def test_align_refuses_options_that_it_would_ignore(option, capsys):
    assert main(["shapes", "--align", "a.ply", "b.ply", option]) == 2
    assert f"takes no {option.split('=')[0]}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("mesh", "expected_deg"),
    [
        (CHAIR, [180, 70, 20]),
        (box([1, 2, 4]), [0, 70, 20]),
        (trimesh.creation.cylinder(1, 4, sections=64), [0, 0, 20]),
    ],
)
def test_errors_forgive_only_the_shapes_own_symmetries(mesh, expected_deg):
    symmetry = Symmetry(to_unit_sphere(sample(mesh, count=4096)))
    slips = Rotation.from_rotvec([[180, 0, 0], [0, 0, 70], [20, 0, 0]], degrees=True)
    np.testing.assert_allclose(180 * symmetry.errors(slips), expected_deg, atol=3)
