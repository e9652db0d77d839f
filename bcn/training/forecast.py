"""How long the runs behind the paper's tables will take on this machine, and how much disk."""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bcn.core.cores import usable_cores
from bcn.core.files import cache_folder
from bcn.core.recipe import Recipe
from bcn.core.runs import LATEST_CHECKPOINT, is_finished
from bcn.data.prepare.job import MAX_DEFAULT_WORKERS
from bcn.data.prepare.survey import Survey
from bcn.evaluation.evaluate import UNCERTAINTY_FRAMES
from bcn.training import checkpoint
from bcn.training.pace import Pace

# A pass in float32, and 50 draws, as shares of a training step's time at the paper's size.
EVALUATING_SHARE, SAMPLING_SHARE = 0.3, 1.0
STARTS_PER_RUN = 4  # a run is also built and traced to be evaluated, drawn and exported


@dataclass(frozen=True)
class Forecast:
    """What is left of a job.

    Attributes:
        seconds: By the kind of work.
        small_batches_s: What is added if a batch that should grow never does.
        most_bytes: By the folder that they go to.
    """

    run_count: int
    seconds: Mapping[str, float]
    small_batches_s: float
    most_bytes: Mapping[Path, float]

    @classmethod
    def of(
        cls,
        pace: Pace,
        recipe: Recipe,
        data: Survey,
        runs: Path,
        folders: Sequence[Path | None],
        further_frames: int,
    ) -> "Forecast":
        """For a run in each of `folders`, which are in `runs`, or None where not yet known.

        Args:
            further_frames: Those that the tables evaluate, besides each run's own evaluation.
        """
        left = [folder for folder in folders if not (folder and is_finished(folder))]
        latest = [folder / LATEST_CHECKPOINT for folder in left if folder]
        done = [checkpoint.read_state(path)["position"] for path in latest if path.exists()]
        images = len(left) * recipe.total_samples(data.training_frames) - sum(done)
        passes = len(left) * data.test_frames[1] + further_frames
        sampled = len(left) * min(data.test_frames[1], UNCERTAINTY_FRAMES)
        seconds = {
            "preparing": data.preparing_s / usable_cores(MAX_DEFAULT_WORKERS),
            "training": images * pace.image_s,
            "evaluating": (EVALUATING_SHARE * passes + SAMPLING_SHARE * sampled) * pace.image_s,
            "starting and saving": len(left) * STARTS_PER_RUN * pace.start_s,
        }
        # One more, since a checkpoint is written beside the one that it replaces.
        runs_bytes = (len(left) - len(done) + 1) * pace.checkpoint_bytes
        runs_bytes += len(left) * pace.model_bytes
        most_bytes = {cache_folder(): data.prepared_bytes} if data.prepared_bytes else {}
        most_bytes[runs] = most_bytes.get(runs, 0) + runs_bytes
        return cls(len(left), seconds, images * (pace.first_image_s - pace.image_s), most_bytes)

    def describe(self) -> str:
        total_s = sum(self.seconds.values())
        parts = (f"{in_words(s)} of {work}" for work, s in self.seconds.items() if round(s))
        lines = [
            f"{_counted(self.run_count, 'run')} will take about {in_words(total_s)} here: "
            f"{', '.join(parts)}."
        ]
        if self.small_batches_s > 0:
            lines.append(
                "That is at the full batch size. The later the batch grows, the nearer it comes "
                f"to {in_words(total_s + self.small_batches_s)}."
            )
        lines += [
            f"It needs up to {_size(needed)} in {folders}, where {_size(free)} are free."
            for folders, needed, free in self._by_disk()
        ]
        return "\n".join(lines)

    def lack_of_space(self) -> str:
        """A message, if a disk is too small."""
        return "\n".join(
            f"The disk that holds {folders} is {_size(needed - free)} too small for this job. "
            "Free some space, or choose another disk: --runs for runs, BCN_CACHE for prepared data."
            for folders, needed, free in self._by_disk()
            if needed > free
        )

    def _by_disk(self) -> list[tuple[str, float, int]]:
        """The folders on each, with the bytes that they need and those that are free."""
        disks = defaultdict(list)
        for folder in self.most_bytes:
            disks[_nearest_existing(folder).stat().st_dev].append(folder)
        return [
            (
                " and ".join(map(str, folders)),
                sum(self.most_bytes[folder] for folder in folders),
                shutil.disk_usage(_nearest_existing(folders[0])).free,
            )
            for folders in disks.values()
        ]


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if path.exists())


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _size(size_bytes: float) -> str:
    return f"{size_bytes / 1e9:.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.1f} MB"


def in_words(seconds: float) -> str:
    for unit, unit_s in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:.1f} {unit}"
    return _counted(round(seconds), "second")
