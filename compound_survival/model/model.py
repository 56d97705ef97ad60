"""Everything but the units' own θ, as one vector of named parameters."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Protocol, Self, TypeAlias

import numpy as np

from compound_survival.arrays import Floats, Ints, sum_by
from compound_survival.families import Family, Flexible, Weibull
from compound_survival.model import hyperpriors
from compound_survival.model.curve import Curve, Process
from compound_survival.model.hyperpriors import Amplitude
from compound_survival.model.regression import Regression
from compound_survival.sample import Sample

SHAPE_STEPS = Process(np.array([[-1.0], [0.0], [1.0]]), np.zeros(1))
"""A family's log shape acts on a likelihood as it would on three cells with these log hazards."""

PROCESSES = ("roughness", "bending")
"""The blocks by which the fleet's hazard departs from the Weibull."""
_BEND_KNOTS, _STRATUM_KNOTS = 12, 8

By: TypeAlias = Literal["stratum", "unit"] | int
"""Whose effect a block is: a stratum's, a unit's, or a group's at the level of this position."""


class Rows(Protocol):
    """What a row's effects depend on."""

    @property
    def covariates(self) -> Floats | None:
        """Rows × covariates."""

    @property
    def stratum(self) -> Ints | None:
        """Each row's stratum."""

    @property
    def groups(self) -> Ints | None:
        """Rows × levels."""


@dataclass(frozen=True, eq=False)
class Block:
    """Parameters that are independent normals of mean zero, a priori.

    Attributes
    ----------
    prior
        Their standard deviation, or the prior on it if the data are to show it.
    by, count
        For random effects, whose they are and how many of those there are.
    process
        What the parameters add to the log hazard in each cell. Without one, they add to θ.
    """

    width: int
    prior: Floats | float | Amplitude
    by: By | None = None
    count: int = 1
    process: Process | None = None

    @classmethod
    def of(cls, process: Process, prior: Amplitude, by: By | None = None, count: int = 1) -> Self:
        """The coefficients of a process, for the fleet or for each of some strata or units."""
        return cls(len(process.slopes), prior, by, count, process)


@dataclass(frozen=True, eq=False)
class Model:
    """The meaning of the parameters. Each is dimensionless, so any unit of time works alike.

    Attributes
    ----------
    blocks
        By name, with the random effects last. ``level`` and ``spread`` describe a one-component
        prior on θ. A block that a model lacks reads as empty.
    typical
        The shape when its parameter is zero.
    scale
        A natural step in θ on the link scale.
    shares
        Each stratum's share of the rows.
    mean_log_exposure
        Of the units, where a unit's rate may be related to its exposure.
    windows
        The first and last cell in which each unit with a curve of its own was seen. The last
        matters only for a repair log, and is otherwise past all the cells.
    """

    family: Family
    blocks: dict[str, Block]
    typical: float
    scale: float
    regression: Regression
    shares: Floats
    curve: Curve | None = None
    mean_log_exposure: float = 0.0
    windows: Ints | None = None

    @classmethod
    def of(cls, sample: Sample, family: Family) -> Self:
        """The model of a sample."""
        weights = sample.row_weights / sample.row_weights.sum()
        typical = family.typical_shape(sample) if family.n_free else 1.0
        scale = _link_scale(sample, family.with_free(0.0, typical), weights)
        regression, shares = Regression.of(sample, scale), np.ones(1)
        if sample.design is not None and sample.design.strata is not None:
            assert sample.stratum is not None
            shares = sum_by(sample.stratum, weights, len(sample.design.strata))
        blocks = {
            "level": Block(1, np.inf),
            "spread": Block(1, np.inf),
            "shape": Block(family.n_free, hyperpriors.LOG_SHAPE_SD),
            "coefficients": Block(len(regression.term), regression.scales),
        }
        strata = len(shares)
        if strata > 1 and family.n_free:
            prior = hyperpriors.STRATUM_SHAPES
            blocks["stratum shapes"] = Block.of(SHAPE_STEPS, prior, "stratum", strata)
        if 1 < strata < sample.unit_weights.sum() - 1e-9:  # Otherwise θ is the stratum's level.
            blocks["strata"] = Block(1, hyperpriors.STRATUM_LEVEL_SD * scale, "stratum", strata)
        for level, labels in enumerate(sample.levels):
            prior = Amplitude(hyperpriors.GROUPS.mean * scale)
            blocks[f"groups {level}"] = Block(1, prior, level, len(labels))
        return cls(family, blocks, typical, scale, regression, shares)

    def with_curve(self, curve: Curve) -> Self:
        """The Weibull model made flexible. Strata then have curves in place of shapes."""
        blocks = {name: block for name, block in self.blocks.items() if name != "stratum shapes"}
        brownian, strata = curve.brownian(curve.n_seen, detrend=True), len(self.shares)
        blocks["roughness"] = Block.of(brownian, hyperpriors.ROUGHNESS)
        blocks["bending"] = Block.of(curve.integrated_slope(_BEND_KNOTS), hyperpriors.BENDING)
        model = replace(self, blocks=blocks, curve=curve)
        return model if strata == 1 else model.with_curves("stratum", strata, _STRATUM_KNOTS)

    def with_curves(self, by: Literal["stratum", "unit"], count: int, knots: int) -> Self:
        """The model in which some strata or units each have a partly pooled curve."""
        assert self.curve is not None
        slopes = hyperpriors.UNIT_SLOPES if by == "unit" else hyperpriors.STRATUM_SLOPES
        trend = self.curve.trend(power_law=by == "stratum")
        blocks = {f"{by} slopes": Block.of(trend, slopes, by, count)}
        if knots:
            brownian = self.curve.brownian(knots, detrend=False)
            blocks[f"{by} roughness"] = Block.of(brownian, hyperpriors.UNIT_ROUGHNESS, by, count)
        return replace(self, blocks=self.blocks | blocks)

    def with_exposure_slope(self, mean_log_exposure: float) -> Self:
        """The model in which a unit's log rate has a trend in its log exposure."""
        blocks = self.blocks | {"exposure slope": Block(1, hyperpriors.EXPOSURE_SLOPE)}
        return replace(self, blocks=blocks, mean_log_exposure=mean_log_exposure)

    @cached_property
    def _slices(self) -> dict[str, slice]:
        slices, start = {}, 0
        for name, block in sorted(self.blocks.items(), key=lambda pair: pair[1].by is not None):
            slices[name] = slice(start, start := start + block.width * block.count)
        return slices

    def __getitem__(self, name: str) -> slice:
        return self._slices.get(name, slice(0, 0))

    def index(self, name: str) -> int:
        """The position of a block's first parameter."""
        return int(self[name].start)

    def has(self, name: str) -> bool:
        """Whether there are parameters of this name."""
        return bool(self[name].stop > self[name].start)

    @cached_property
    def size(self) -> int:
        """The length of the vector."""
        return sum(block.width * block.count for block in self.blocks.values())

    @cached_property
    def n_common(self) -> int:
        """How many parameters come before the random effects."""
        return sum(block.width for block in self.blocks.values() if block.by is None)

    @cached_property
    def random_effects(self) -> dict[str, Block]:
        """The blocks that have parameters for each stratum, group or unit."""
        return {name: block for name, block in self.blocks.items() if block.by is not None}

    @cached_property
    def intercepts(self) -> dict[str, Block]:
        """The random effects that add to θ."""
        return {k: block for k, block in self.random_effects.items() if block.process is None}

    @property
    def has_effects(self) -> bool:
        """Whether rows differ by more than their unit."""
        return bool(len(self.regression.centre) or self.intercepts)

    def effects(self, x: Floats, rows: Rows, *, offsets: bool = True) -> Floats | float:
        """What covariates, strata and groups add to θ, as rows × any draws of the parameters."""
        total: Floats | float = 0.0
        if rows.covariates is not None:
            coefficients = self.regression.coefficients(x[..., self["coefficients"]])
            coefficients -= (not offsets) * self.regression.offsets
            total = self.regression.effects(coefficients, rows.covariates)
        for name, block in self.intercepts.items():
            # A group that the fit has not seen has no effect here.
            values = np.zeros((block.count + 1, *x.shape[:-1]))
            values[:-1] = x[..., self[name]].T
            found = values.take(codes_of(rows, block), axis=0, mode="clip")
            total = np.add(found, total, out=found)
        return total

    def centre_strata(self, x: Floats) -> None:
        """Move the strata's average into the level, in place and for any draws."""
        if self.has("strata"):
            average = x[..., self["strata"]] @ self.shares[:, None]
            x[..., self["level"]] += average
            x[..., self["strata"]] -= average

    def log_shapes(self, x: Floats) -> Floats:
        """The logarithm of each stratum's shape over the typical one, along the last axis."""
        common = x[..., self["shape"]].sum(axis=-1, keepdims=True)
        if self.has("stratum shapes"):
            return np.asarray(common + x[..., self["stratum shapes"]])
        return np.asarray(common + 0 * self.shares)

    def families(self, x: Floats) -> list[Family]:
        """Each stratum's family, where the hazard is not flexible."""
        return [self.family.with_free(free, self.typical) for free in self.log_shapes(x)]

    def stratum_shapes(self, x: Floats) -> Floats:
        """Each stratum's shape, or that of the Weibull nearest to its curve."""
        shapes = self.typical * np.exp(self.log_shapes(x))
        if self.curve is None or len(shapes) == 1:
            return shapes
        curve, seen = self.curve, self.curve.n_seen
        logs = self.departures(x, "stratum", np.arange(len(shapes)), seen)
        return np.asarray(
            shapes + np.polyfit(curve.log_ages[:seen], logs.T, 1, w=curve.shares**0.5)[0]
        )

    def fitted_family(self, x: Floats) -> Family:
        """The family with its shape, averaged over any strata, or its curve."""
        family = self.family.with_free(float(self.shares @ self.log_shapes(x)), self.typical)
        if self.curve is None:
            return family
        assert isinstance(family, Weibull)
        curve, shape = self.curve, family.known_shape
        logs = curve.mean_log_ages(shape)
        hazards = self.log_increments(x) - curve.log_weibull(shape) + (shape - 1) * logs
        # A far earlier knot carries the first cell's power law towards age zero.
        early = 30 / max(shape, 1.0)
        return Flexible(
            tuple(curve.oldest * np.exp(np.append(logs[0] - early, logs))),
            tuple(np.append(hazards[0] - (shape - 1) * early, hazards)),
            shape,
            reference_age=curve.reference_age,
        )

    def log_increments(self, x: Floats, persistence: Floats | float = 1.0) -> Floats:
        """The log of the rise in the fleet's cumulative hazard over each cell, as draws × cells.

        Past the data, the power law fades out over `persistence` in log age.
        """
        assert self.curve is not None
        shape = self.typical * np.exp(x[..., self.index("shape")])
        logs, slope = self.curve.log_weibull(shape), shape - 1
        for name in PROCESSES:
            process = self.blocks[name].process
            assert process is not None
            logs = logs + x[..., self[name]] @ process.basis.T
            slope = slope - x[..., self[name]] @ process.slopes
        logs -= slope[..., None] * self.curve.faded(persistence)
        before = self.curve.before_reference
        logs -= logs[..., before > 0].max(axis=-1, keepdims=True)
        total = np.exp(logs[..., before > 0]) @ before[before > 0]
        return np.asarray(
            np.clip(logs + np.log(self.curve.reference_age / total)[..., None], -600, 600)
        )

    def departures(self, x: Floats, by: By, codes: Ints, cells: int | None = None) -> Floats:
        """What some strata's or units' curves add to the log hazard, as draws × codes × cells.

        A code of −1 has no curve of its own.
        """
        total = np.zeros(1)
        for name, block in self.random_effects.items():
            if block.by == by and block.process is not None:
                own = x[..., self[name]].reshape(*x.shape[:-1], block.count, block.width)
                own = own[..., codes, :] * (codes >= 0)[:, None]
                total = total + np.tensordot(own, block.process.basis[:cells], (-1, 1))
        return total

    def own_curves(self, x: Floats, codes: Ints, cells: int | None = None) -> Floats:
        """Units' departures, held level before their windows, and with a limited rise after."""
        if self.windows is None or self.curve is None:
            return np.zeros(1)
        (first, last), most = self.windows[:, codes, None], hyperpriors.UNIT_RISE
        if not first.any() and last.min() == len(self.curve.log_ages) - 1:
            return self.departures(x, "unit", codes, cells)
        logs, unit = self.departures(x, "unit", codes), np.arange(len(codes))[:, None]
        cell = np.arange(logs.shape[-1])[:cells]
        held = logs[..., unit, np.clip(cell, first, last)]
        change = np.where(cell > last, logs[..., :cells] - held, 0.0)
        return np.asarray(held + np.minimum(change, most * np.tanh(change / most)))


def codes_of(rows: Rows, block: Block) -> Ints:
    """Each row's stratum or group, for a block of intercepts."""
    codes = rows.stratum if block.by == "stratum" else rows.groups
    assert codes is not None
    return codes[:, block.by] if isinstance(block.by, int) else codes


def _link_scale(sample: Sample, family: Family, weights: Floats) -> float:
    if family.link != "identity":
        return 1.0
    guess = family.guess(sample.time)
    seen = np.isfinite(guess)
    variance = np.cov(guess[seen], aweights=weights[seen], ddof=0)
    return max(float(np.sqrt(variance)), family.shape_value or 0.0) or 1.0
