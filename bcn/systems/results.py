"""The folder that `--model` writes to, where only the same command's results are replaced."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bcn.core.errors import InputError
from bcn.core.files import read_json, write_json
from bcn.core.runs import exclusive

LIST_NAME = ".bcn-results.json"

# A folder without that list is known by the fields of its metrics.json.
_METRICS = {
    "multimodal": {"dataset", "test_samples", "scores"},
    "shapes": {"dataset", "points_per_view", "settings", "trained_on"},
}


@contextmanager
def open_results(folder: Path, task: str, names: Sequence[str]) -> Iterator[None]:
    """Claims the files `names` for `task`, and keeps other processes from writing to `folder`."""
    if (folder / "run.json").exists():
        raise InputError(f"{folder} is a run. With --model, give --out a folder for the results.")
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give --out a folder for the results.")
    _claimed(folder, task, names)  # before the lock, which leaves a file
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder):
        write_json(folder / LIST_NAME, _claimed(folder, task, names))
        yield


def _claimed(folder: Path, task: str, names: Sequence[str]) -> dict[str, str]:
    """The task that owns each file, with `names` added."""
    owners = _fields(folder / LIST_NAME)
    if not owners and _METRICS[task] <= _fields(folder / "metrics.json").keys():
        owners = dict.fromkeys(names, task)
    for name in names:
        if (folder / name).exists() and owners.get(name) != task:
            raise InputError(
                f"{folder / name} is not a result of `bcn {task}`, and would be replaced. "
                "Move it, or choose another --out."
            )
    return owners | dict.fromkeys(names, task)


def _fields(path: Path) -> dict:
    with suppress(OSError, InputError):
        if isinstance(fields := read_json(path), dict):
            return fields
    return {}
