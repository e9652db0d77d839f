"""`bcn predict` never loses finished work, and never replaces what is not its own."""

import csv
import json
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from bcn.cli.main import main
from bcn.core.runs import exclusive
from bcn.prediction import records
from tests.bcn import toys
from tests.bcn.prediction.rectangles import INFO, clip, photo, predict, rectangle_engine, scene, use

RELEASED = Path(__file__).parents[1] / "stored/format-1/poses"
# Runs the command in children that are each stopped at another point, and prints their statuses.
STOPPED_JOBS = """
import json, os, resource, signal, sys, pytest
import bcn.prediction.files
from bcn.cli.main import main
from bcn.prediction.results import Results
from tests.bcn.prediction import rectangles

def stop_at(how, left):
    def count():
        nonlocal left
        if (left := left - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL if how == "change" else getattr(signal, how))
    if how == "full":
        resource.setrlimit(resource.RLIMIT_FSIZE, (left, left))
    elif how == "change":
        sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove") and count())
    else:
        add = Results.add
        Results.add = lambda *arguments: count() or add(*arguments)
    rectangles.use(pytest.MonkeyPatch())

statuses = []
for how, at in json.loads(sys.argv[1]):
    if not (child := os.fork()):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        stop_at(how, at)
        os._exit(main(["predict", "in", f"--out={how}-{at}"]))
    statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
print("\\n", statuses)
"""


@pytest.fixture(autouse=True)
def looks(monkeypatch, tmp_path):
    """Gains an item at each call of the engine."""
    calls = []
    use(monkeypatch, lambda crops, _: calls.append(1) or rectangle_engine(crops))
    monkeypatch.chdir(tmp_path)
    return calls


def files_of(result):
    return [pose["file"] for pose in result["poses"]]


def contents(folder):
    return {p.name: p.read_bytes() for p in Path(folder).iterdir() if p.name != ".lock"}


def test_results_accumulate_and_finished_files_are_not_repeated(looks):
    photo("a.png")
    photo("more/a.png", 200)
    Path("broken.jpg").touch()
    first = predict("a.png")
    assert predict("broken.jpg", status=2)["poses"] == first["poses"]
    both = predict("more")
    assert both["poses"][:1] == first["poses"]
    assert [pose["picture"] for pose in both["poses"]] == ["a.pose.png", "a-2.pose.png"]
    assert len(Path("out/poses.csv").read_text().splitlines()) == 3
    looks.clear()
    assert predict("more", str(Path("a.png").absolute())) == both
    assert not looks


@pytest.mark.parametrize(
    "change", ["file", "model", "method", "picture", "--box=90,30,70,170", "--smooth"]
)
def test_a_file_is_done_again_when_anything_changes(change, monkeypatch, capsys):
    photo("a.png")
    photo("b.png")
    predict("a.png", "b.png")
    if change == "file":
        photo("a.png", 200)
    elif change == "model":
        use(monkeypatch, fingerprint="another")
    elif change == "method":
        monkeypatch.setattr("bcn.prediction.files.METHOD_VERSION", 0)
    elif change == "picture":
        Path("out/a.pose.png").unlink()
    capsys.readouterr()
    result = predict("a.png", *[change] * change.startswith("--"))
    assert "Poses found: 1. Images and frames: 1." in capsys.readouterr().out
    assert files_of(result) == ["a.png", "b.png"]
    assert set(contents("out")) == {"a.pose.png", "b.pose.png", "poses.json", "poses.csv"}


def test_a_failed_attempt_keeps_the_earlier_poses():
    photo("a.png")
    first = predict("a.png")
    assert predict("a.png", "--box=900,0,9,9", status=2)["poses"] == first["poses"]
    assert predict("a.png") == first


def test_poses_in_other_axes_are_set_aside_and_not_mixed(monkeypatch):
    photo("a.png")
    photo("b.png")
    predict("a.png")
    before = contents("out")
    use(monkeypatch, info=replace(INFO, axes="body", axes_follow_crop=False))
    result = predict("b.png")
    assert (files_of(result), result["axes"][:4]) == (["b.png"], "body")
    assert set(before.values()) < set(contents("out").values())


def test_a_second_process_is_refused(capsys):
    photo("a.png")
    Path("out").mkdir()
    with exclusive(Path("out")):
        assert main(["predict", "a.png", "--out=out"]) == 2
    assert "Another process" in capsys.readouterr().err
    assert not contents("out")


@pytest.mark.parametrize(
    ("name", "text"),
    [("poses.json", '{"poses": [1]}'), ("poses.json", "[]"), ("poses.csv", "file,x\na,1\n")],
)
def test_foreign_results_are_left_alone(name, text, capsys):
    photo("a.png")
    Path("out").mkdir()
    Path("out", name).write_text(text)
    assert main(["predict", "a.png", "--out=out"]) == 2
    assert f"{name} is not as bcn wrote it" in capsys.readouterr().err
    assert contents("out") == {name: text.encode()}


def test_a_corrected_table_is_left_alone():
    photo("a.png")
    photo("b.png")
    predict("a.png")
    table = Path("out/poses.csv")
    table.write_bytes(table.read_bytes().replace(b",50.0,", b",51.0,", 1))
    before = contents("out")
    predict("b.png", status=2)
    assert contents("out") == before
    table.unlink()
    assert files_of(predict("b.png")) == ["a.png", "b.png"]


def test_foreign_pictures_are_left_alone():
    photo("a.png")
    photo("out/A.pose.png")
    assert predict("a.png")["poses"][0]["picture"] == "a-2.pose.png"
    Path("out/a-2.pose.png").write_text("mine now")
    assert predict("a.png", "--smooth")["poses"][0]["picture"] == "a-3.pose.png"
    assert Path("out/a-2.pose.png").read_text() == "mine now"


def test_paths_lead_from_the_results_to_the_inputs(tmp_path):
    names = ["=a.png", "day 1/b,\n.png", os.fsdecode(b"\xff.png")]
    for name in names:
        photo(name)
    (tmp_path / "deep/er").mkdir(parents=True)
    Path("link").symlink_to("deep/er")
    for out in ("link", "."):
        predict(names[0], out=out)
        result = predict(*names, out=out)
        assert predict(*names, out=out) == result
        assert files_of(result) == names
        with Path(out, "poses.csv").open(newline="") as table:
            for poses in (result["poses"], list(csv.DictReader(table))[:2]):
                assert all(map(Path.samefile, (Path(out, p["path"]) for p in poses), names))


def test_the_results_of_version_0_1_are_kept_whole():
    shutil.copytree(RELEASED, "out")
    released = json.loads((RELEASED / "poses.json").read_text())
    photo("new.png")
    result = predict("new.png")
    assert {name: result[name] for name in released} == released | {
        "poses": [*released["poses"], result["poses"][-1]]
    }
    old_rows, rows = (
        (folder / "poses.csv").read_text().splitlines() for folder in (RELEASED, Path("out"))
    )
    assert all(map(str.startswith, rows, old_rows))
    photo("a.png")
    assert files_of(predict("a.png")) == ["empty.png", "new.png", "a.png"]
    assert (RELEASED / "poses.json").read_bytes() in contents("out").values()


def test_results_are_not_rewritten_for_each_file(monkeypatch):
    written, write = [], records.write_records
    monkeypatch.setattr("bcn.prediction.results.time.monotonic", lambda: sum(written) + len(seen))

    def counting(folder, head, poses, *rest):
        written.append(len(poses := list(poses)))
        write(folder, head, poses, *rest)

    seen = []
    use(monkeypatch, lambda crops, _: seen.append(1) or rectangle_engine(crops))
    monkeypatch.setattr(records, "write_records", counting)
    for number in range(40):
        photo(f"in/{number}.png")
    assert len(predict("in", "--no-pictures")["poses"]) == 40
    assert len(written) > 2
    assert sum(written) < 3 * 40


@pytest.mark.parametrize(
    ("stops", "statuses"),
    [
        ([(name, 4) for name in ("SIGTERM", "SIGHUP", "SIGINT")], [143, 129, 130]),
        ([("SIGKILL", 4), *(("change", at) for at in range(3, 24, 4))], [-signal.SIGKILL] * 7),
        ([("full", 300), ("full", 9000), ("full", 16_000)], [2] * 3),
    ],
    ids=["asked", "killed", "full disk"],
)
def test_the_same_command_carries_on(stops, statuses, capsys):
    photo("in/a.png")
    clip("in/b.mp4", [number / 25 for number in range(10)])
    photo("in/c/a.png", 200)
    predict("in")
    output = toys.finish(toys.start_python("-c", STOPPED_JOBS, json.dumps(stops)))
    assert json.loads(output.splitlines()[-1]) == statuses, output
    assert "Traceback" not in output
    for how, at in stops:
        out = Path(f"{how}-{at}")
        saved = out / "poses.json"
        poses = json.loads(saved.read_text())["poses"] if saved.exists() else []
        assert all((out / pose["picture"]).exists() for pose in poses if pose["picture"])
        if how in ("SIGTERM", "SIGHUP", "SIGINT"):
            assert [pose["file"] for pose in poses[:2]] == ["in/a.png", "in/b.mp4"]
        capsys.readouterr()
        predict("in", out=out)
        assert contents(out) == contents("out")
        if how.startswith("SIG"):
            assert "1 of 3 files were already done" in capsys.readouterr().out


def test_results_that_were_moved_are_not_doubled():
    photo("in/a.png")
    photo("in/.thumbnails/a.png")
    predict("in")
    Path("deeper").mkdir()
    Path("out").rename("deeper/out")
    [pose] = predict("in", out="deeper/out")["poses"]
    assert (pose["path"], pose["picture"]) == ("../../in/a.png", "a.pose.png")
    assert predict("in", "--no-pictures", out="deeper/out")["poses"] == [pose]


def test_a_picture_of_nobody_is_not_counted_as_a_pose(capsys):
    photo("a.png")
    Image.fromarray(scene()).save("b.png")
    predict("a.png", "b.png")
    assert (
        "Poses found: 1. Images and frames: 2, of which 1 with nobody." in capsys.readouterr().out
    )
