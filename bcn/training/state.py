"""Where a training stands, apart from its weights."""

from dataclasses import dataclass, field

from bcn.core.recipe import Recipe


@dataclass
class State:
    """Saved with every checkpoint.

    Attributes:
        position: The number of samples seen, which fixes the data and the learning rate.
        log_sums: Of each log since the last row of `history`, with the count under "steps".
        best_score: The lowest validation score so far.
    """

    batch_size: int
    step: int = 0
    position: int = 0
    seconds: float = 0.0
    log_sums: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    best_score: float | None = None
    window_loss: float = 0.0
    last_window_loss: float | None = None

    def advance(self) -> None:
        self.step += 1
        self.position += self.batch_size

    def record(self, logs: dict[str, float]) -> None:
        """Adds one step's logs."""
        self.window_loss += logs["loss"]
        for name, value in {**logs, "steps": 1.0}.items():
            self.log_sums[name] = self.log_sums.get(name, 0.0) + value

    def close_row(self, **extra: float) -> dict[str, float]:
        """Appends the mean of the logs since the last row to `history`."""
        steps = self.log_sums.pop("steps")
        means = {name: total / steps for name, total in self.log_sums.items()}
        self.log_sums = {}
        self.history.append({"step": self.step, "seconds": self.seconds, **means, **extra})
        return self.history[-1]

    def ends_a_window(self, recipe: Recipe) -> bool:
        """Whether the batch schedule looks at the loss now."""
        return self.batch_size < recipe.batch_size and self.step % recipe.plateau_steps == 0

    def grow_batch_at_plateau(self, recipe: Recipe) -> bool:
        """Follows the paper's batch schedule, and says whether the batch grew."""
        if not self.ends_a_window(recipe):
            return False
        plateau = self.last_window_loss is not None and self.window_loss >= self.last_window_loss
        self.last_window_loss = None if plateau else self.window_loss
        self.window_loss = 0.0
        if plateau:
            self.batch_size = min(10 * self.batch_size, recipe.batch_size)
        return plateau
