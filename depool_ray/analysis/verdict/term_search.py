"""Finds which terms go with a label or a model's score, among many that do not."""

import numpy as np
from scipy.special import log_ndtr

from depool_ray.analysis.verdict.rivals import standardized
from depool_ray.analysis.verdict.terms import Term

# A column that keeps less than this share of its variance is already accounted for.
LEAST_LEFT = 1e-6


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the columns' span."""
    left, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, lengths > 1e-7 * max(lengths.max(initial=0), 1)]


def residuals(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return what least squares on an orthonormal basis leaves of the values."""
    return values - basis @ (basis.T @ values)


class TermSearch:
    """All terms, made ready for one subset of the examples."""

    def __init__(self, terms: list[Term], rows: np.ndarray, effective_share: float = 1.0) -> None:
        """`rows` is a mask of the examples. `effective_share` is the dataset's."""
        self.terms = terms
        self.rows = rows
        self.effective_share = effective_share
        parts = []
        for term in terms:
            columns = term.columns[rows]
            if term.is_block:
                basis = orthonormal(columns - columns.mean(axis=0))
                columns = basis if basis.shape[1] else columns[:, :1]
            parts.append(columns)
        sizes = np.array([part.shape[1] for part in parts], int)
        self._ends = np.cumsum(sizes)
        self._starts = self._ends - sizes
        stacked = np.hstack([np.empty((rows.sum(), 0)), *parts])
        # [examples, columns], each centred and of length 1.
        self._columns = standardized(stacked) / np.sqrt(len(stacked))
        self._is_block = np.array([term.is_block for term in terms], bool)
        self._in_block = np.repeat(self._is_block, sizes)
        self.widths = np.where(self._is_block, sizes, 1)
        weights = np.array([term.weight for term in terms])
        self._log_weights = np.log(weights / np.where(self._is_block, 1, sizes))

    def explained(self, values: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Return the share of each column of `values` that each term explains beyond `basis`.

        `values` is `[examples, k]`, and the result is `[terms, k]`.
        """
        shares = self._column_shares(values, basis)
        best = np.maximum.reduceat(shares, self._starts)
        summed = np.add.reduceat(shares, self._starts)
        explained = np.where(self._is_block[:, None], summed, best)
        return explained.clip(0, 1 - 1e-9)

    def evidence(self, values: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Return log(weight / p) of each term's F test, `[terms, k]`.

        Where nothing is related, the chance that any term exceeds log(1 / a) is about a at most.
        """
        if not self.terms:
            return np.empty((0, values.shape[1]))
        explained = self.explained(values, basis)
        widths = self.widths[:, None]
        freedom = len(values) * self.effective_share - basis.shape[1] - widths
        usable = np.maximum(freedom, 1)
        # Paulson's normal approximation to F, which is a hundred times quicker than the exact tail.
        root = np.cbrt(explained / (1 - explained) * usable / widths)
        top, bottom = 2 / (9 * widths), 2 / (9 * usable)
        z = ((1 - bottom) * root - (1 - top)) / np.sqrt(top + bottom * root**2)
        return np.where(freedom >= 1, self._log_weights[:, None] - log_ndtr(-z), -np.inf)

    def select(
        self,
        values: np.ndarray,
        basis: np.ndarray,
        level: float,
        most: int,
        among: np.ndarray | None = None,
    ) -> list[tuple[Term, np.ndarray]]:
        """Pick terms one by one while any passes `level`, for any column of `values`.

        With two columns, a term may also pass for what they have in common. `among` is a mask of
        the terms. Returns each pick with the columns that stand for it, over all examples.
        """
        picks: list[tuple[Term, np.ndarray]] = []
        allowed = np.ones(len(self.terms), bool) if among is None else among.copy()
        while len(picks) < most and allowed.any():
            left = standardized(residuals(values, basis))
            if left.shape[1] == 2:
                left = np.column_stack([left, left.sum(axis=1)])
            evidence = np.where(allowed[:, None], self.evidence(left, basis), -np.inf)
            number, column = np.unravel_index(evidence.argmax(), evidence.shape)
            if evidence[number, column] < -np.log(level):
                break
            term = self.terms[number]
            allowed[number] = not term.is_block
            picks.append((term, self.columns_of(int(number), left[:, column], basis)))
            basis = orthonormal(np.column_stack([basis, picks[-1][1][self.rows]]))
        return picks

    def columns_of(self, number: int, values: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Return a block whole, or else the column that best explains `values`, and its trend."""
        term = self.terms[number]
        if term.is_block:
            return term.columns
        shares = self._column_shares(values[:, None], basis)
        best = term.columns[:, [shares[self._starts[number] : self._ends[number]].argmax()]]
        return best if term.trend is None else np.hstack([best, term.trend])

    def _column_shares(self, values: np.ndarray, basis: np.ndarray) -> np.ndarray:
        left = standardized(residuals(values, basis)) / np.sqrt(len(values))
        kept = 1 - ((basis.T @ self._columns) ** 2).sum(axis=0)
        kept = np.where(self._in_block, 1, np.where(kept > LEAST_LEFT, kept, np.inf))
        return ((self._columns / np.sqrt(kept)).T @ left) ** 2


def intercept(examples: int) -> np.ndarray:
    """Return the orthonormal basis that takes out the mean alone."""
    return np.full((examples, 1), 1 / np.sqrt(examples))
