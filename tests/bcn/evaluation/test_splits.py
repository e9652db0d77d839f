import contextlib
from dataclasses import replace

import pytest

from bcn.core.errors import InputError
from bcn.evaluation import splits
from bcn.evaluation import subjects as trained
from tests.bcn.toys import stick_figures


@pytest.mark.parametrize(
    ("number", "subjects", "cameras", "frames", "joints"),
    [
        (1, ["S9", "S11"], 2, range(0, 66, 5), 17),
        (2, ["S11"], 2, [0, 64], 14),
        (3, ["S9", "S11"], 1, range(66), 14),
    ],
)
def test_each_protocol_selects_tome_s_frames(sticks, number, subjects, cameras, frames, joints):
    selection = splits.by_protocol(sticks, number)
    assert splits.subjects_of(sticks, selection.indices) == subjects
    assert set(sticks.labels["frame"][selection.indices]) == set(frames)
    assert len(set(sticks.column("camera")[selection.indices])) == cameras
    assert len(selection.joints) == joints
    training = splits.training_indices(sticks, number)
    assert len(splits.subjects_of(sticks, training)) == 7 - len(subjects)
    assert not (sticks.labels["frame"][training] % 5).any()


def test_thinned_data_supports_only_its_own_protocols(tmp_path):
    dataset = stick_figures(tmp_path, ("S1", "S9", "S11"), range(0, 700, 5))
    assert splits.by_protocol(dataset, 1).frame_step == 5
    for number, need in ((2, "every 64th frame"), (3, "every frame")):
        with pytest.raises(InputError, match=need):
            splits.by_protocol(dataset, number)


def test_a_missing_subject_is_never_scored_as_the_protocol(tmp_path):
    dataset = stick_figures(tmp_path, ("S1", "S9"), range(10))
    with pytest.raises(InputError, match="S11"):
        splits.by_protocol(dataset, 1)
    assert splits.best_available(dataset, 1).name.startswith("No standard protocol")


def test_subjects_that_were_trained_on_are_refused(sticks):
    with pytest.raises(InputError, match="S9, which this model was trained on"):
        learned = [{"name": sticks.description.name, "subjects": ["S1", "S9"]}]
        trained.refuse_if_trained_on(sticks, splits.by_protocol(sticks, 1), learned)


def is_refused(dataset, **facts):
    facts = {"name": "own data", "fingerprint": "other", "trained_subjects": ["S9"]} | facts
    selection = splits.best_available(dataset, 1)
    with contextlib.suppress(InputError):
        trained.refuse_if_trained_on(dataset, selection, trained.learned_by(facts))
        return False
    return True


def test_a_name_means_one_person_only_within_a_dataset(tmp_path):
    dataset = stick_figures(tmp_path, ("S9", "S11"), range(6), "part of Human3.6M (8 views, Moon)")
    human36m = "Human3.6M (840 views, official download)"
    assert is_refused(dataset, name=human36m) and not is_refused(dataset)
    dataset.description = replace(
        dataset.description, name="own data", split="own", test_subjects=["S9"]
    )
    assert not is_refused(dataset, name=human36m) and not is_refused(dataset, path="/elsewhere")
    assert is_refused(dataset, path=str(tmp_path)) and is_refused(
        dataset, fingerprint=dataset.fingerprint
    )
