"""The run folder: what is being trained on what, and who may write there."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import filelock

from bcn.core import settings
from bcn.core.errors import InputError
from bcn.core.files import read_json, read_versioned_json, write_json

# 2 names a checkpoint's variables, where 1 numbered them, and says "axes" for "frame".
FORMAT_VERSION = 2
LOCK_NAME = ".lock"
LATEST_CHECKPOINT = Path("checkpoints", "latest.npz")

# These say where data is and when to save, and leave what is learned alone.
MAY_CHANGE: tuple[str, ...] = ("dataset.path", "config.recipe.checkpoint_seconds")
# These follow from the rest, and from a starting model that an upgrade may have replaced.
MAY_CHANGE += ("dataset.trained_subjects", "dataset.learned")

# The facts about its data that a run of any task may state.
_FACT_TYPES = {"name": str, "fingerprint": str, "trained_subjects": list, "axes_follow_crop": bool}
_FACT_TYPES |= dict.fromkeys(("classes", "image_shape", "mean", "std", "modalities"), list)
_FACT_TYPES |= dict.fromkeys(("concepts", "learned"), list)


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged: {cause} Copy the run again.")


class _Stored(dict[str, Any]):
    """A JSON object that names its file when a field is missing or of another type."""

    def __init__(self, path: Path, fields: Any, types: Mapping[str, type]) -> None:
        if not isinstance(fields, dict):
            raise _damaged(path, "an object is missing.")
        for name, kind in types.items():
            if name in fields and not isinstance(fields[name], kind):
                raise _damaged(path, f"{name} cannot be {fields[name]!r}.")
        super().__init__(fields)
        self._path = path

    def __missing__(self, name: str) -> NoReturn:
        raise _damaged(self._path, f"{name} is missing.")


def is_finished(folder: Path) -> bool:
    return (folder / "metrics.json").is_file()


@dataclass(frozen=True)
class Run:
    """A run folder, with the contents of its run.json.

    Attributes:
        task: The kind of model, such as "pose".
        config: The resolved config, as plain values.
        dataset: What identifies the training data, such as its name and fingerprint.
    """

    folder: Path
    task: str
    config: dict[str, Any]
    dataset: dict[str, Any]

    @classmethod
    def load(cls, folder: Path, task: str) -> "Run":
        run = cls.of_any_task(folder)
        if run.task != task:
            raise InputError(f"{folder} holds a {run.task} run, and this needs a {task} run.")
        return run

    @classmethod
    def of_any_task(cls, folder: Path) -> "Run":
        path = folder / "run.json"
        if not path.is_file():
            raise InputError(f"{folder} is not a run: it has no run.json. Give a training's --out.")
        types = {"task": str, "config": dict}
        fields = _Stored(path, read_versioned_json(path, FORMAT_VERSION), types)
        facts = _Stored(path, fields["dataset"], _FACT_TYPES)
        return cls(folder, fields["task"], fields["config"], facts)

    def config_as(self, config_class: type[settings.Config]) -> settings.Config:
        """Settings that are newer than the run take their defaults."""
        try:
            return settings.from_plain(config_class, self.config)
        except InputError as error:
            raise _damaged(self.folder / "run.json", error) from error

    @property
    def finished(self) -> bool:
        return is_finished(self.folder)

    def finish(self, metrics: Mapping[str, Any]) -> None:
        """Writes metrics.json, which comes last and so marks the run as finished."""
        write_json(self.folder / "metrics.json", metrics)

    def metrics(self) -> dict[str, Any]:
        path = self.folder / "metrics.json"
        return _Stored(path, read_json(path), {})

    def save(self) -> None:
        write_json(self.folder / "run.json", {"format_version": FORMAT_VERSION, **self.identity()})

    def identity(self) -> dict[str, Any]:
        return {"task": self.task, "config": self.config, "dataset": self.dataset}


def tf_config() -> dict[str, Any]:
    try:
        return dict(json.loads(os.environ.get("TF_CONFIG") or "{}"))
    except (ValueError, TypeError) as error:
        raise InputError(f"TF_CONFIG is not a JSON object: {error}.") from error


def is_chief() -> bool:
    """Whether this process is the one of its TF_CONFIG cluster that writes files."""
    task, cluster = tf_config().get("task"), tf_config().get("cluster", {})
    first = "chief" if "chief" in cluster else "worker"
    return not task or (task.get("type") == first and int(task.get("index", 0)) == 0)


@contextmanager
def open_run(folder: Path, task: str, config: Any, dataset: Mapping[str, Any]) -> Iterator[Run]:
    """Creates a run, or reopens the same one, and keeps other processes from writing to it.

    Check `run.finished` before training, and call `run.finish` at the end.
    """
    run = Run(folder, task, settings.to_plain(config), json.loads(json.dumps(dict(dataset))))
    if (folder.is_file() or any(folder.glob("[!.]*"))) and not (folder / "run.json").exists():
        raise InputError(f"{folder} exists and is not a run. Choose another --out.")
    _check_same(run, type(config))  # before the lock, which leaves a file
    if not is_chief():
        yield run
        return
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder):
        _check_same(run, type(config))
        if not run.finished:
            run.save()
        yield run


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Holds a run folder's lock, which the system frees if the process dies."""
    lock = filelock.FileLock(folder / LOCK_NAME)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(
            f"Another process is writing to {folder}. Wait for it, or choose another --out."
        ) from error
    try:
        yield
    finally:
        lock.release()


def _check_same(run: Run, config_class: type[object]) -> None:
    if not (run.folder / "run.json").exists():
        return
    try:
        there = Run.of_any_task(run.folder)
    except InputError as error:
        raise InputError(f"{error}\nIt is left as it is. Choose another --out.") from error
    results = ("latest.npz", "trained_part.npz", "*.keras", "*.h5", "*.tflite", "*.onnx", "*.pb")
    if not there.finished and not any(any(run.folder.rglob(pattern)) for pattern in results):
        return  # it failed before it learned anything, so the corrected command may take it over
    config = Run.load(run.folder, run.task).config_as(config_class)
    stored = settings.flatten(replace(there, config=settings.to_plain(config)).identity())
    asked = settings.flatten(run.identity())
    differences = [
        f"{name.removeprefix('config.')} is {stored[name]!r} there and {value!r} here"
        for name, value in asked.items()
        if stored.get(name, value) != value and name not in MAY_CHANGE
    ]
    if differences:
        raise InputError(
            f"{run.folder} holds a different run: {'; '.join(differences)}.\n"
            "Repeat its command to resume it, or choose another --out."
        )
