"""What a survey foretells, against the dataset that is then prepared."""

from dataclasses import replace

import pytest

from bcn.data.prepare import prepare
from bcn.data.prepare.survey import survey
from bcn.data.readers import open_source
from tests.data import layouts
from tests.data.scene import VIEWS


@pytest.mark.parametrize("write", [layouts.write_mmpose, layouts.write_official])
def test_frames_are_counted_as_the_protocols_count_them(write, tmp_path):
    found = survey(open_source(write(tmp_path / "source")))
    assert sorted(found.subjects) == ["S1", "S11", "S7", "S9"]
    assert found.training_frames == 2 + 1 + 2
    # S9 has 7 frames from the frontal camera, and S11 has 66 from another.
    assert found.test_frames == {1: 2 + 14, 2: 2, 3: 7}
    assert found.preparing_s > 0


def test_three_clips_tell_the_size_of_twelve_even_if_one_is_damaged(tmp_path):
    views = [replace(view, camera=camera) for view in VIEWS[:3] for camera in range(4)]
    source = layouts.write_official(tmp_path / "source", views)
    folder = prepare(source, tmp_path / "out").folder
    stored = sum(file.stat().st_size for file in [*folder.glob("clips/*"), *folder.glob("*.npy")])
    foretold = survey(open_source(source)).prepared_bytes
    assert stored < foretold < 1.3 * stored  # in clips so short, the files' headers count
    next(open_source(source).clips()).images.write_bytes(b"junk")
    assert survey(open_source(source)).prepared_bytes == pytest.approx(foretold, rel=0.1)
