from math import ceil

import pytest

from bcn.data.readers.catalogue import (
    ALL_VIEWS,
    ONCE_CORRUPT_VIEW,
    SHIFTED_TAKES,
    frame_count,
    view_by_name,
    view_by_number,
)
from bcn.data.store import ClipKey

CAMERA = "54138969"


def test_frame_counts_give_the_published_totals():
    train = [frame_count(key) for key in ALL_VIEWS if key.subject not in ("S9", "S11")]
    test = [frame_count(key) for key in ALL_VIEWS if key.subject in ("S9", "S11")]
    assert (sum(train), sum(test)) == (1_559_752, 550_644)
    assert sum(ceil(count / 5) for count in train) == 312_188
    assert sum(test) - frame_count(ONCE_CORRUPT_VIEW) == 548_819


@pytest.mark.parametrize(
    ("subject", "name", "activity", "take"),
    [
        ("S1", "TakingPhoto 1", "Photo", 1),
        ("S1", "Photo_1", "Photo", 1),
        ("S1", "WalkingDog", "WalkDog", 2),
        ("S1", "Walking", "Walking", 2),
        ("S1", "Sitting 2", "Sitting", 2),
        ("S1", "SittingDown 2", "SittingDown", 1),
        ("S5", "Discussion 2", "Discussion", 1),
        ("S5", "SittingDown", "SittingDown", 1),
        ("S8", "WalkingTogether 2", "WalkTogether", 2),
        ("S11", "Phoning 3", "Phoning", 1),
    ],
)
def test_names_give_the_true_take(subject, name, activity, take):
    assert view_by_name(subject, name, CAMERA) == ClipKey(subject, activity, take, CAMERA)


@pytest.mark.parametrize(
    ("subject", "name"),
    [("S1", "_ALL 1"), ("S1", "Directions 2"), ("S2", "Eating"), ("S1", "Walk")],
)
def test_other_names_are_not_guessed_at(subject, name):
    assert view_by_name(subject, name, CAMERA) is None


def test_action_numbers_follow_the_dataset_and_not_the_tables():
    activities = [view_by_number(1, action, 1, CAMERA).activity for action in (2, 7, 12, 14, 15)]
    assert activities == ["Directions", "Posing", "Photo", "Walking", "WalkDog"]
    assert view_by_number(1, 1, 1, CAMERA) is None


def test_the_faulty_takes_are_those_named_on_disk():
    keys = [view_by_name("S9", name, CAMERA) for name in ("Greeting", "SittingDown 1", "Waiting 1")]
    assert {(key.subject, key.activity, key.take) for key in keys} == SHIFTED_TAKES
    assert [frame_count(key) for key in keys] == [1447, 1554, 1612]
    assert view_by_name("S11", "Directions", CAMERA) == ONCE_CORRUPT_VIEW
