"""A normal distribution given by its precision, with a dense part and a sparse one."""

from collections.abc import Iterable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import splu

from compound_survival.arrays import Floats, Ints
from compound_survival.model.model import Block

_PROBES = 48  # The variances of up to so many random effects are exact, and of more nearly so.


class Information(NamedTuple):
    """Minus a Hessian: of the common parameters, of the random effects, and between the two."""

    common: Floats
    cross: Floats
    random: sparse.csc_array | None = None

    def less(self, other: "Information") -> "Information":
        """The difference of two."""
        random = None if self.random is None else self.random - other.random
        return Information(self.common - other.common, self.cross - other.cross, random)


class Gaussian:
    """The normal whose precision is some information plus a diagonal.

    The random effects, which come in `blocks`, are eliminated first, so the cost is linear in their
    number where they are nested. Where the log density is not concave, its curvature counts by its
    size.
    """

    def __init__(
        self, information: Information, diagonal: Floats, blocks: Iterable[Block] = ()
    ) -> None:
        size, self._blocks = len(information.common), list(blocks)
        common = information.common + np.diag(diagonal[:size])
        self._factors, self._slopes = None, information.cross
        if information.random is not None:
            self._factors = _Factors(information.random, diagonal[size:])
            self._slopes = -self._factors.solve(information.cross)
            common += information.cross.T @ self._slopes
        scale = np.where(np.diag(common), np.abs(np.diag(common)), 1.0) ** -0.5
        values, vectors = np.linalg.eigh(common * np.outer(scale, scale))
        # The symmetric root, unlike the eigenvectors, changes little when the matrix does.
        root = (vectors / np.sqrt(np.maximum(np.abs(values), 1e-12))) @ vectors.T
        self._root = scale[:, None] * root
        self.covariance = self._root @ self._root.T
        """Of the common parameters."""

    def with_random(self, common: Floats) -> Floats:
        """Moves of the common parameters, with the random effects' mean moves given them."""
        return np.concatenate([common, common @ self._slopes.T], axis=-1)

    def solve(self, gradient: Floats) -> Floats:
        """The covariance times a vector: Newton's step."""
        common, random = np.split(gradient, [len(self._root)])
        step = self.with_random(self.covariance @ (common + random @ self._slopes))
        if self._factors is not None:
            step[len(common) :] += self._factors.solve(random)
        return step

    @cached_property
    def variances(self) -> Floats:
        """The diagonal of the covariance."""
        random = np.vecdot(self._slopes @ self.covariance, self._slopes)
        if self._factors is not None:
            rows, colours = np.arange(len(random)), _colours(self._blocks)
            signs = np.random.default_rng(0).choice([-1, 1], len(rows))
            probes = np.zeros((len(rows), colours.max() + 1))
            probes[rows, colours] = signs
            random += np.abs(signs * self._factors.solve(probes)[rows, colours])
        return np.append(np.diag(self.covariance), random)

    def draws(self, count: int) -> Floats:
        """Fixed draws around zero, in opposite pairs."""
        size = len(self._root)
        scores = normal_scores(count, size + len(self._slopes))
        draws = self.with_random(scores[:, :size] @ self._root.T)
        if (factors := self._factors) is not None:
            draws[:, size:] += factors.draws(scores[:, size:].T).T
        return draws


def _colours(blocks: list[Block]) -> Ints:
    """The probe that each effect shares with others, whose covariances with it are its error.

    Blocks share none, as a large effect would drown what the data say of a small one.
    """
    sizes = [block.width * block.count for block in blocks]
    colours, used = np.empty(0, dtype=np.intp), 0
    for block, size in zip(blocks, sizes, strict=True):
        spare = _PROBES - sum(min(other, size) for other in sizes)
        count = size if spare >= 0 else min(size, max(_PROBES // len(sizes), block.width))
        colours, used = np.append(colours, used + np.arange(size) % count), used + count
    return colours


class _Factors:
    """Factors of a matrix plus a diagonal, damped as by Levenberg until that is positive definite.

    Effects that meet the fewest others are eliminated first. SuperLU's own orderings would take
    longer than the factors, as a crossed level meets nearly all the rest.
    """

    def __init__(self, information: sparse.csc_array, diagonal: Floats) -> None:
        self._order = np.argsort(np.diff(information.indptr), kind="stable")
        self._place = np.argsort(self._order)
        # The matrix is symmetric, and a change of format sorts its indices in linear time.
        ordered = sparse.csc_array(information[:, self._order].T)[:, self._order]
        diagonal = diagonal[self._order]
        for share in (0.0, 0.01, 0.1, 0.3, 1.1):
            damping = share * np.abs(ordered).sum(axis=0) if share else 0.0
            matrix = sparse.csc_array(ordered + sparse.diags_array(diagonal + damping))
            self._lu = splu(
                matrix,
                "NATURAL",
                diag_pivot_thresh=0,
                relax=1,
                panel_size=1,
                options={"SymmetricMode": True},
            )
            self._pivots = self._lu.U.diagonal()
            if self._pivots.min() > diagonal.min() / 2:
                break

    def solve(self, table: Floats) -> Floats:
        """The inverse times a vector or a table."""
        return np.asarray(self._lu.solve(table[self._order])[self._place])

    def draws(self, scores: Floats) -> Floats:
        """Normal draws of this precision, from standard ones."""
        # The precision is P·L·D·Lᵀ·Pᵀ, so its inverse times P·L·√D is a root of the covariance.
        pivot = self._lu.perm_r
        own = scores[self._order][np.argsort(pivot)]
        root = self._lu.L @ (np.sqrt(self._pivots)[:, None] * own)
        return np.asarray(self._lu.solve(root[pivot])[self._place])


def normal_scores(count: int, size: int, seed: int = 1968) -> Floats:
    """Fixed standard normal draws in opposite pairs, with exact variances.

    As many of the first columns as the count allows are exactly uncorrelated.
    """
    half, rng = count // 2, np.random.default_rng(seed + 1)
    exact = _uncorrelated(half, seed)[:, :size]
    others = rng.standard_normal((size - exact.shape[1], half)).T
    scores = np.hstack([exact, others / np.sqrt(np.mean(others**2, axis=0))])
    return np.stack([scores, -scores], axis=1).reshape(count, size)


@cache
def _uncorrelated(count: int, seed: int) -> Floats:
    left, _, right = np.linalg.svd(np.random.default_rng(seed).standard_normal((count, count)))
    return np.asarray(left @ right * np.sqrt(count))


def even_scores(count: int) -> Floats:
    """Evenly spread normal quantiles, stretched to a variance of 1."""
    scores = special.ndtri((np.arange(count) + 0.5) / count)
    return np.asarray(scores / (scores.std() or 1.0))
