from dataclasses import replace

import numpy as np
import pytest

from bcn.data.prepare.cutting import Outcome
from bcn.data.prepare.report import describe_dataset
from bcn.data.readers.catalogue import ALL_VIEWS, ONCE_CORRUPT_VIEW, frame_count
from bcn.data.readers.source import Source

SOURCE = Source("official download", clips=list, clip_count=0, files=list)
WHOLE = [
    Outcome(key, np.arange(0, frame_count(key), 5), {"body": True, "camera": True}, None, [])
    for key in ALL_VIEWS
]


def test_every_fifth_frame_of_every_view_is_complete():
    description = describe_dataset(SOURCE, WHOLE, [])
    assert description.complete_human36m
    assert description.name == "Human3.6M (422,420 frames, official download)"


def test_the_once_corrupt_view_may_be_absent_and_is_noted():
    description = describe_dataset(SOURCE, [o for o in WHOLE if o.key != ONCE_CORRUPT_VIEW], [])
    assert description.complete_human36m
    assert "S11 Directions, take 2" in description.notes[0]


@pytest.mark.parametrize(
    "stored",
    [
        WHOLE[1:],
        [outcome for outcome in WHOLE if outcome.key.subject != "S6"],
        [replace(WHOLE[0], frames=WHOLE[0].frames[:-1]), *WHOLE[1:]],
    ],
    ids=["view", "subject", "frame"],
)
def test_anything_else_missing_makes_it_a_part(stored):
    description = describe_dataset(SOURCE, stored, [])
    assert not description.complete_human36m
    assert description.name.startswith("part of Human3.6M")
