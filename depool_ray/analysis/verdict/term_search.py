"""Finds which terms go with a label or a model's score, among many that do not."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr

from depool_ray.analysis.verdict.rivals import standardized
from depool_ray.analysis.verdict.terms import MOST_LEVELS, MOST_NAMED, Term, level_columns

# A column that keeps less than this share of its variance is already accounted for.
LEAST_LEFT = 1e-6


class Held(NamedTuple):
    """Columns, `[examples, width]`, that stand for some rivals in a regression."""

    rivals: tuple[str, ...]
    columns: np.ndarray
    hidden_width: int = 0
    """The degrees of freedom that they use beyond their width, as means of many groups do."""

    @property
    def names_its_cause(self) -> bool:
        """Whether it is of a few rivals, and not a sum of them all."""
        return len(self.rivals) <= MOST_NAMED


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the columns' span."""
    left, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, lengths > 1e-7 * max(lengths.max(initial=0), 1)]


def residuals(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return what least squares on an orthonormal basis leaves of the values."""
    return values - basis @ (basis.T @ values)


def intercept(examples: int) -> np.ndarray:
    """Return the orthonormal basis that takes out the mean alone."""
    return np.full((examples, 1), 1 / np.sqrt(examples))


def indicators(groups: np.ndarray) -> np.ndarray:
    """Return a column of ones and zeros for each group."""
    return (groups[:, None] == np.unique(groups)).astype(float)


def group_sums(groups: np.ndarray, values: np.ndarray, size: int | None = None) -> np.ndarray:
    """Return the sums of `[examples, k]` within each group, `[groups, k]`."""
    places = groups, np.arange(len(groups))
    shape = size or groups.max() + 1, len(groups)
    return sparse.coo_array((np.ones(len(groups)), places), shape) @ values


def repetition(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return how many examples are worth one independent one, for each centred column.

    It is 1 without visits, and 3 where everyone has three visits with one value.
    """
    if len(np.unique(units)) == len(units):
        return np.ones(values.shape[1])
    together = (group_sums(units, values) ** 2).sum(axis=0)
    return np.maximum(together / np.maximum((values**2).sum(axis=0), 1e-12), 1)


class TermSearch:
    """All terms, made ready for one subset of the examples."""

    def __init__(self, terms: list[Term], rows: np.ndarray, units: np.ndarray) -> None:
        """`rows` is a mask of the examples, and `units` are the dataset's."""
        self.terms = terms
        self.rows = rows
        self._people = units[rows]
        self._is_grouping = np.array([term.groups is not None for term in terms], bool)
        self._is_block = np.array([term.is_block for term in terms], bool)

        parts = []
        for term in terms:
            columns = term.columns[rows]
            if term.is_block and term.groups is None:
                basis = orthonormal(columns - columns.mean(axis=0))
                columns = basis if basis.shape[1] else columns[:, :1]
            parts.append(columns)
        sizes = np.array([part.shape[1] for part in parts], int)
        self._ends = np.cumsum(sizes)
        self._starts = self._ends - sizes
        stacked = np.hstack([np.empty((rows.sum(), 0)), *parts])
        # [examples, columns], each centred and of length 1.
        self._columns = standardized(stacked) / np.sqrt(len(stacked))
        self._in_block = np.repeat(self._is_block, sizes)

        # A block's test has a degree of freedom for each column. Alternatives share their weight.
        self._widths = np.where(self._is_block, sizes, 1)
        weights = np.array([term.weight for term in terms])
        self._log_weights = np.log(weights / np.where(self._is_block, 1, sizes))
        self._memberships = {}
        for number, term in enumerate(terms):
            if term.groups is not None:
                self._memberships[number] = _membership(term.groups[rows])
                self._widths[number] = max(self._memberships[number].shape[0] - 1, 1)

    def evidence(self, values: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Return log(weight / p) of each term's F test beyond `basis`, `[terms, k]`.

        `values` is `[examples, k]`. Where nothing is related, the chance that any term exceeds
        log(1 / a) is about a at most.
        """
        if not self.terms:
            return np.empty((0, values.shape[1]))
        left = _unit_residuals(values, basis)
        explained = self._explained(left, basis)
        widths = self._widths[:, None]
        freedom = len(values) / repetition(left, self._people) - basis.shape[1] - widths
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
    ) -> list[Held]:
        """Pick terms one by one while any passes `level`, for any column of `values`.

        With two columns, a term may also pass for what they have in common. `among` is a mask of
        the terms. The picks' columns cover all examples, not only the search's.
        """
        picks: list[Held] = []
        allowed = np.ones(len(self.terms), bool) if among is None else among.copy()
        while len(picks) < most and allowed.any():
            left = standardized(residuals(values, basis))
            if left.shape[1] == 2:
                left = np.column_stack([left, left.sum(axis=1)])
            evidence = np.where(allowed[:, None], self.evidence(left, basis), -np.inf)
            number, column = np.unravel_index(evidence.argmax(), evidence.shape)
            if evidence[number, column] < -np.log(level):
                break
            allowed[number] = not self.terms[number].is_block
            picks.append(self.held(int(number), np.roll(left, -column, axis=1), basis))
            basis = orthonormal(np.column_stack([basis, picks[-1].columns[self.rows]]))
        return picks

    def held(self, number: int, values: np.ndarray, basis: np.ndarray) -> Held:
        """Return what holds a term fixed for `values`, beside `basis`.

        That is a block whole, or else the alternative that best explains their first column.
        """
        term = self.terms[number]
        if term.groups is not None and term.groups.max() > MOST_LEVELS:
            # Each column's mean within the groups takes out just what a column per group would.
            size = term.groups.max() + 1
            sums = group_sums(term.groups[self.rows], np.hstack([values, basis]), size)
            counts = np.bincount(term.groups[self.rows], minlength=size)
            means = sums / np.maximum(counts, 1)[:, None]
            return Held(term.rivals, means[term.groups], int(self._widths[number]))
        if term.groups is not None:
            return Held(term.rivals, level_columns(term.groups))
        if term.is_block:
            return Held(term.rivals, term.columns)
        shares = self._column_shares(_unit_residuals(values[:, :1], basis), basis)
        best = term.columns[:, [shares[self._starts[number] : self._ends[number]].argmax()]]
        return Held(term.rivals, best if term.trend is None else np.hstack([best, term.trend]))

    def _explained(self, left: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """The share of each column of `left` that each term explains, `[terms, k]`."""
        explained = np.zeros((len(self.terms), left.shape[1]))
        has_columns = ~self._is_grouping
        if has_columns.any():
            shares, starts = self._column_shares(left, basis), self._starts[has_columns]
            summed, best = np.add.reduceat(shares, starts), np.maximum.reduceat(shares, starts)
            explained[has_columns] = np.where(self._is_block[has_columns, None], summed, best)
        for number, membership in self._memberships.items():
            explained[number] = ((membership @ left) ** 2).sum(axis=0)
        return explained.clip(0, 1 - 1e-9)

    def _column_shares(self, left: np.ndarray, basis: np.ndarray) -> np.ndarray:
        kept = 1 - ((basis.T @ self._columns) ** 2).sum(axis=0)
        kept = np.where(self._in_block, 1, np.where(kept > LEAST_LEFT, kept, np.inf))
        return (self._columns.T @ left) ** 2 / kept[:, None]


def _unit_residuals(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return standardized(residuals(values, basis)) / np.sqrt(len(values))


def _membership(groups: np.ndarray) -> sparse.csr_array:
    """`[groups, examples]`, with rows of length 1. It is sparse, as groups may be thousands."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return sparse.csr_array((1 / np.sqrt(sizes[group]), (group, np.arange(len(groups)))))
