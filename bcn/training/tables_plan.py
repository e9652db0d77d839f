"""Before the tables' long work: refusing what cannot succeed, and saying what it will cost."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bcn.config import VARIANTS, PoseConfig
from bcn.core.errors import InputError, Stopped
from bcn.core.runs import is_finished
from bcn.data.human36m import SUBJECTS
from bcn.data.prepare.survey import Survey, survey
from bcn.data.protocols import check_split, check_test_subjects
from bcn.data.readers.source import Source
from bcn.data.store import Dataset
from bcn.evaluation import splits
from bcn.training.forecast import Forecast
from bcn.training.pace import Pace, measure_pace


@dataclass(frozen=True)
class Plan:
    """For each variant with each of `seeds`, timed by `config`.

    Attributes:
        forecast_only: Raise `Stopped` after the first forecast.
    """

    config: PoseConfig
    runs: Path
    seeds: int
    reflection: bool
    forecast_only: bool

    def announce_for_raw_data(self, source: Source) -> None:
        """Which runs are this data's is known only once it is prepared, so none is counted."""
        check_split(1, source.split)
        data = survey(source)
        check_test_subjects(1, data.subjects)
        forecast = self._announce(data, [None] * (len(VARIANTS) * self.seeds))
        print("That is for a fresh start. What is done already is counted after preparing.")
        if lack := forecast.lack_of_space():
            print(f"Warning: {lack}")
        self._go_on()

    def announce(self, dataset: Dataset, folders: Sequence[Path]) -> None:
        tested = Counter({1: len(splits.by_protocol(dataset, 1).indices)})
        with suppress(InputError):  # Table 5 then says why it has no row
            tested[3] = len(splits.by_protocol(dataset, 3).indices)
        subjects = [key.subject for key in dataset.clips]
        data = Survey(subjects, len(splits.training_indices(dataset, 1)), tested)
        if all(map(is_finished, folders)):
            print("All runs are trained, so only the tables and figures are left.")
        elif lack := self._announce(data, folders).lack_of_space():
            raise InputError(lack)
        self._go_on()

    @cached_property
    def _pace(self) -> Pace:
        return measure_pace(self.config)

    def _announce(self, data: Survey, folders: Sequence[Path | None]) -> Forecast:
        if not data.training_frames:
            raise InputError("This data holds only test subjects. Add some to train on.")
        if absent := [subject for subject in SUBJECTS if subject not in data.subjects]:
            print(f"This data lacks {', '.join(absent)}, so its tables will not be the paper's.")
        further = self.seeds * (data.test_frames[3] + self.reflection * data.test_frames[1])
        forecast = Forecast.of(self._pace, self.config.recipe, data, self.runs, folders, further)
        print(forecast.describe(), flush=True)
        return forecast

    def _go_on(self) -> None:
        if self.forecast_only:
            raise Stopped("Leave out --forecast to start.", 0)
