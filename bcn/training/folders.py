"""Finding the run that a command started earlier, and naming a new one."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pydantic

from bcn.config import PoseConfig, first_modern_preset, preset
from bcn.core import settings
from bcn.core.errors import InputError
from bcn.core.runs import Run
from bcn.model_card import TASK

_WHEN_TO_SAVE = "recipe.checkpoint_seconds"
_NOT_FROM_PRESETS = ("preset", "variant", "protocol", "init", "recipe.batch_growth")

# What presets stood for in runs of format 1, where that has changed.
_EARLIER_PRESETS = [first_modern_preset(gpu) for gpu in (False, True)]


def default_folder(runs: Path, config: PoseConfig, fingerprint: str | None) -> Path:
    """The folder in `runs` that holds this run already, or else a new one such as runs/demo-III.

    A changed preset, or the `fingerprint` of one's own data, adds a suffix.
    """
    for folder, stored in _runs_on(fingerprint, _named_like(runs, config)):
        if _learned(stored) == _learned(config):
            return folder
    plain = runs / f"{config.preset}-{config.variant}"
    if (
        fingerprint is None
        and config == preset(config.preset, config.variant)
        and not plain.exists()
    ):
        return plain
    # Without the defaults, so that a new setting changes no name.
    chosen = pydantic.TypeAdapter(PoseConfig).dump_python(config, exclude_defaults=True)
    chosen["recipe"].pop("checkpoint_seconds", None)
    identity = json.dumps([chosen, config.network.kind, fingerprint], sort_keys=True)
    return runs / f"{plain.name}-{hashlib.sha256(identity.encode()).hexdigest()[:6]}"


def config_as_started(
    config: PoseConfig,
    given: Collection[str],
    fingerprint: str | None,
    out: Path | None,
    runs: Path,
) -> PoseConfig:
    """`config`, unless the same command started a run before its preset changed: then that run's.

    Args:
        given: The names of the settings that the command chose. The others are the preset's.
        fingerprint: Of the data; None for the built-in data.
        out: The folder that the command named. Otherwise the run is looked for in `runs`.
    """
    asked = _learned(config)
    chosen = {name: asked[name] for name in (*_NOT_FROM_PRESETS, *given) if name in asked}
    meant = [_learned(each) | chosen for each in _EARLIER_PRESETS if each.preset == config.preset]
    started = dict(_runs_on(fingerprint, [out] if out else _named_like(runs, config)))
    if asked not in map(_learned, started.values()):
        for folder, stored in started.items():
            if _learned(stored) in meant:
                print(f"{folder} keeps the values that its preset had when it was started.")
                return settings.override(stored, {_WHEN_TO_SAVE: config.recipe.checkpoint_seconds})
    return config


def _named_like(runs: Path, config: PoseConfig) -> list[Path]:
    name = f"{config.preset}-{config.variant}"
    return [runs / name, *sorted(runs.glob(f"{name}-{'[0-9a-f]' * 6}"))]


def _runs_on(fingerprint: str | None, folders: Iterable[Path]) -> Iterator[tuple[Path, PoseConfig]]:
    """Those of `folders` that are pose runs on that data, each with its config."""
    fact, value = ("path", None) if fingerprint is None else ("fingerprint", fingerprint)
    for folder in folders:
        with suppress(InputError):
            run = Run.load(folder, TASK)
            if run.dataset[fact] == value:
                yield folder, run.config_as(PoseConfig)


def _learned(config: PoseConfig) -> dict[str, Any]:
    """The settings that decide what is learned, by dotted name."""
    flat = settings.flatten(settings.to_plain(config))
    del flat[_WHEN_TO_SAVE]
    return flat
