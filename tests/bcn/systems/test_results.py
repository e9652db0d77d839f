import numpy as np
import pytest

from bcn.core.errors import InputError
from bcn.core.files import write_json
from bcn.core.runs import Run
from bcn.data.systems.image_sets import LabelledImages
from bcn.data.systems.splits import with_held_out
from bcn.systems import seen
from bcn.systems.results import open_results

ROWS = LabelledImages(np.arange(60, dtype=np.uint8).reshape(60, 1, 1, 1), np.arange(60) % 2)
OLD, NEW = ROWS[np.arange(40)], ROWS[np.arange(40, 60)]


def scored(run, **splits):
    return sorted(seen.unseen(run, splits, "images").images.ravel())


def test_new_rows_are_all_scored_and_learned_ones_never(tmp_path):
    own = with_held_out({"train": OLD})
    run = Run(tmp_path, "classify", {}, {"fingerprint": own["train"].fingerprint})
    seen.record(run, own["train"], own["validation"])
    held_out, new = own["test"].images.ravel().tolist(), list(range(40, 60))
    assert scored(run, train=NEW) == new
    assert scored(run, train=OLD) == held_out
    assert scored(run, train=OLD, validation=NEW) == scored(run, test=ROWS) == held_out + new
    assert scored(run, train=own["train"]) == []
    (tmp_path / seen.SEEN_NAME).write_text("cut")
    with pytest.raises(InputError, match=r"seen\.npy is damaged"):
        scored(run, train=NEW)


def test_a_run_without_the_list_knows_its_data_by_fingerprint(tmp_path, capsys):
    own = with_held_out({"train": OLD, "test": NEW})
    run = Run(tmp_path, "classify", {}, {"fingerprint": own["train"].fingerprint})
    assert scored(run, train=OLD) == []
    assert len(scored(run, train=OLD, test=NEW)) == 20
    assert "has no list" not in capsys.readouterr().err
    assert len(scored(run, train=NEW)) == 20
    assert "has no list" in capsys.readouterr().err


def write(folder, task, names):
    with open_results(folder, task, names):
        for name in names:
            (folder / name).write_text(task)


@pytest.mark.parametrize("name", ["metrics.json", "parts.png"])
def test_other_files_are_never_replaced(tmp_path, name):
    write_json(tmp_path / name, {"dataset": "mine"})
    with pytest.raises(InputError, match=f"{name} is not a result"):
        write(tmp_path, "shapes", ["metrics.json", "parts.png"])
    assert [file.name for file in tmp_path.iterdir()] == [name]
    assert "mine" in (tmp_path / name).read_text()


def test_a_command_replaces_its_own_results_only(tmp_path):
    write_json(tmp_path / "metrics.json", {"dataset": "own", "test_samples": 1, "scores": {}})
    for _ in range(2):
        write(tmp_path, "multimodal", ["metrics.json", "global.csv"])
    (tmp_path / "local-1.csv").write_text("mine")
    for task, name in (("shapes", "metrics.json"), ("multimodal", "local-1.csv")):
        with pytest.raises(InputError, match=f"{name} is not a result"):
            write(tmp_path, task, [name])
    assert (tmp_path / "metrics.json").read_text() == "multimodal"
