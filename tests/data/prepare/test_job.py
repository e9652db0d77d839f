import errno
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields

from bcn.cli.main import main
from bcn.core.errors import InputError
from bcn.data.prepare import CONTACT_SHEET, REPORT, cutting, job, open_dataset, prepare
from bcn.data.store import is_dataset
from bcn.media.images import read_image
from tests.data import layouts
from tests.data.scene import VIEWS

FEW = VIEWS[:3]
MONO = ["D3_Positions_mono"]


@pytest.fixture
def source(tmp_path):
    return layouts.write_mmpose(tmp_path / "source", FEW)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def first_image(source):
    return next(source.rglob("S1_TakingPhoto_1.54138969_000001.jpg"))


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def test_the_command_reports_and_leaves_the_source_alone(source, out, capsys):
    before = snapshot(source)
    assert main(["prepare", str(source), "--out", str(out)]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["S1", "2", "120", "3", "49,732", "3"] in lines
    assert ["Photo", "1", "56", "2", "21,092", "2"] in lines
    assert "Missing subjects: S5, S6, S8, S9, S11.".split() in lines  # noqa: SIM905
    assert read_image(out / CONTACT_SHEET).shape[1] == 5 * 256
    assert snapshot(source) == before


def test_the_number_of_workers_changes_nothing(source, tmp_path):
    one, many = (prepare(source, tmp_path / str(workers), workers) for workers in (1, 4))
    assert one.fingerprint == many.fingerprint


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_an_interruption_or_a_full_disk_is_resumed(stop, source, out, tmp_path, monkeypatch):
    layouts.cut_short(first_image(source))
    write_clip, written = cutting.write_clip, []

    def write_until_stopped(folder, key, labels, crops):
        def failing():
            yield next(crops)
            raise stop

        written.append(key)
        write_clip(folder, key, labels, failing() if len(written) == 3 else crops)

    monkeypatch.setattr(cutting, "write_clip", write_until_stopped)
    with pytest.raises((KeyboardInterrupt, InputError)) as error:
        prepare(source, out, workers=1)
    assert "is full" in str(error.value) or error.value is stop
    assert not is_dataset(out)
    assert not list(out.rglob(".partial*"))
    with pytest.raises(InputError, match="only partly prepared"):
        open_dataset(out)

    resumed = prepare(source, out)
    assert written[3:] == [FEW[2].key]
    assert resumed.fingerprint == prepare(source, tmp_path / "at once").fingerprint
    assert (out / REPORT).read_text() == (tmp_path / "at once" / REPORT).read_text()


def test_another_source_is_not_mixed_in(source, out, tmp_path):
    fingerprint = prepare(source, out).fingerprint
    with pytest.raises(InputError, match="another source"):
        prepare(layouts.write_fetch(tmp_path / "other", FEW), out)
    with pytest.raises(InputError, match="already a prepared dataset"):
        prepare(out, tmp_path / "twice")
    assert prepare(source.rename(tmp_path / "moved"), out).fingerprint == fingerprint


def test_only_a_folder_of_its_own_is_written_to(source, out):
    with pytest.raises(InputError, match="never written to"):
        prepare(source, source / "prepared")
    layouts.put(out / "thesis.tex", "")
    with pytest.raises(InputError, match="other files"):
        prepare(source, out)
    assert list(out.iterdir()) == [out / "thesis.tex"]


def test_a_raw_folder_is_cached_until_its_files_change(source, tmp_path, monkeypatch):
    monkeypatch.setenv("BCN_CACHE", str(tmp_path / "cache"))
    messages = []
    first = open_dataset(source, messages.append)
    assert "mmpose layout" in messages[0]
    layouts.put(source / "runs/metrics.json", "{}")
    assert open_dataset(source, pytest.fail).folder == first.folder
    assert open_dataset(first.folder, pytest.fail).fingerprint == first.fingerprint

    os.utime(first_image(source), (0, 0))
    assert open_dataset(source, messages.append).folder != first.folder
    assert first.images([0]).any()  # a training may still be reading it


def test_a_cache_entry_of_the_first_release_is_found(tmp_path, monkeypatch):
    monkeypatch.setenv("BCN_CACHE", str(tmp_path / "cache"))
    pose = {
        "file": "a.bmp",
        "pose_3d_mm": VIEWS[0].camera_mm[0],
        "pose_2d_px": VIEWS[0].pose_2d_px[0] / 10,
    }
    text = json.dumps({"poses": [pose]}, default=np.ndarray.tolist)
    layouts.put(tmp_path / "own/labels.json", text.ljust(4000))
    cv2.imwrite(str(tmp_path / "own/a.bmp"), np.zeros((100, 100, 3), np.uint8))
    for path in (tmp_path / "own").iterdir():
        os.utime(path, (0, 0))
    assert (
        open_dataset(tmp_path / "own").folder.name == "7a105fc050d8357e"
    )  # as that release named it


def test_a_folder_begun_by_the_first_release_is_finished(tmp_path, out, monkeypatch):
    layouts.write_csv(tmp_path / "own/labels.csv", layouts.own_records(tmp_path / "own"))
    with monkeypatch.context() as patch:
        patch.setattr(job, "finish", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            prepare(tmp_path / "own", out)
    for path in out.glob("clips/*.npy"):
        rows = np.load(path)
        np.save(path, repack_fields(rows[list(rows.dtype.names[:9])]))
        path.with_suffix(".wide").unlink()
        record = {"frames": rows["frame"].tolist(), "reasons": []}
        layouts.put(out / cutting.JOURNAL / f"{path.stem}.json", json.dumps(record))
    dataset = prepare(tmp_path / "own", out)
    assert [dataset.surroundings(index)[1] for index in range(len(dataset))] == [2] * 4


def halve(path):
    cv2.imwrite(str(path), cv2.imread(str(path))[::2, ::2])


@pytest.mark.parametrize(
    ("damage", "reason"),
    [(layouts.cut_short, "cut short"), (Path.unlink, "1 image missing"), (halve, "500 x 501")],
)
def test_a_bad_image_costs_only_its_frame(damage, reason, source, out):
    path = first_image(source)
    damage(path)
    dataset = prepare(source, out)
    assert dataset.labels["frame"].tolist() == [5, 0, 0, 5]
    assert np.median(dataset.images([0])) == pytest.approx(FEW[0].image(5)[0, 0, 0], abs=2)
    line = (out / REPORT).read_text().splitlines()[-1]
    assert reason in line
    assert path.name in line


@pytest.mark.parametrize("value", [np.nan, np.inf, 0])
def test_unusable_labels_cost_only_their_frame(value, source, out):
    arrays = layouts.mmpose_arrays(FEW)
    arrays["S"][5] = value
    (source / "annotation_body3d/fps10/h36m_train.npz").unlink()
    np.savez(source / "annotation_body3d/fps50/h36m_train.npz", **arrays)
    dataset = prepare(source, out)
    assert dataset.labels["frame"].tolist() == [0, 0, 0, 5]
    assert np.isfinite(dataset.poses_mm("body")).all()
    assert "the labels of 1 frame are missing, NaN" in (out / REPORT).read_text()


def test_s11s_once_corrupt_video_is_skipped_only_if_it_is(tmp_path):
    view = replace(VIEWS[0], subject=11, file_name="Directions", activity="Directions", take=2)
    source = layouts.write_official(tmp_path / "source", [VIEWS[1], view], kinds=MONO)
    assert view.key in prepare(source, tmp_path / "new archive").clips
    layouts.cut_short(source / "S11/Videos/Directions.54138969.mp4")
    assert prepare(source, tmp_path / "old archive").clips == [VIEWS[1].key]
    assert "54138969.mp4 is cut short" in (tmp_path / "old archive" / REPORT).read_text()


def test_a_video_shorter_than_its_poses_gives_what_it_has(tmp_path, out):
    source = layouts.write_official(tmp_path / "source", VIEWS[:1], kinds=MONO)
    layouts.put(source / "S1/Videos/TakingPhoto 1.54138969.mp4", layouts.mp4(VIEWS[0], 3))
    assert prepare(source, out).labels["frame"].tolist() == [0]
    assert "ends before the last 1 labelled frame" in (out / REPORT).read_text()


def test_a_source_with_nothing_usable_can_be_mended(tmp_path, out):
    source = layouts.write_official(tmp_path / "source", VIEWS[1:2], kinds=MONO)
    layouts.cut_short(source / "S1/Videos/SittingDown.58860488.mp4")
    with pytest.raises(InputError, match=r"Nothing in .* can be used.*cut short"):
        prepare(source, out)
    assert not is_dataset(out)
    assert len(prepare(layouts.write_official(source, VIEWS[1:2], kinds=MONO), out)) == 1
