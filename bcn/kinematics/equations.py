"""Least squares over time, in time and memory that grow no faster than the track."""

import numpy as np
from scipy.linalg import solveh_banded


class Equations:
    """The normal equations of `own` unknowns at each of `count` moments, and `shared` for all.

    A residual ties at most three moments in a row, so the matrix is a band with a border.
    """

    def __init__(self, count: int, own: int, shared: int) -> None:
        self._own = own
        # LAPACK's lower band: [moment, unknown, how far below the diagonal].
        self._band = np.zeros((count, own, 2 * own + 1))
        # The border, and then the gradient.
        self._sides = np.zeros((count, own, shared + 1))
        self._corner = np.zeros((shared, shared + 1))

    def add(self, first: int, residuals: np.ndarray, derivative: np.ndarray) -> None:
        """Residuals [N, R] of N moments from `first`, with their derivative [N, R, U].

        Its columns are the moment's own unknowns, perhaps the next moment's, and the shared ones.
        """
        own, shared = self._own, len(self._corner)
        tied = derivative.shape[-1] - shared
        products = derivative.mT @ np.concatenate([derivative, residuals[..., None]], axis=-1)
        self._corner += products[:, tied:, tied:].sum(axis=0)
        for column in range(tied):
            later, unknown = divmod(column, own)
            moments = slice(first + later, first + later + len(products))
            self._band[moments, unknown, : tied - column] += products[:, column, column:tied]
            self._sides[moments, unknown] += products[:, column, tied:]

    def add_differences(
        self, stencils: np.ndarray, values: np.ndarray, weights: np.ndarray
    ) -> None:
        """For each own unknown, residuals that are a weighted sum over moments in a row.

        Args:
            stencils: [N, 1 to 3], the factors of the moment and those after it.
            values, weights: [N, own], each residual now and what its square counts for.
        """
        for early in range(stencils.shape[1]):
            moments, scaled = slice(early, early + len(values)), weights * stencils[:, [early]]
            self._sides[moments, :, -1] += scaled * values
            for late in range(early, stencils.shape[1]):
                self._band[moments, :, (late - early) * self._own] += scaled * stencils[:, [late]]

    def add_shared(self, values: np.ndarray, weights: np.ndarray) -> None:
        """A residual for each shared unknown, which rises one for one with it."""
        self._corner += np.column_stack([np.diag(weights), weights * values])

    def solve(self) -> tuple[np.ndarray, np.ndarray]:
        """The own steps [count, own] and the shared steps. It uses the equations up."""
        band, sides = (part.reshape(-1, part.shape[-1]) for part in (self._band, self._sides))
        solved = solveh_banded(band.T, sides, overwrite_ab=True, lower=True, check_finite=False)
        schur = self._corner - sides[:, :-1].T @ solved
        shared = -np.linalg.solve(schur[:, :-1], schur[:, -1])
        own = -solved[:, -1] - solved[:, :-1] @ shared
        return own.reshape(-1, self._own), shared
