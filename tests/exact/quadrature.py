"""The default method's posterior for a named family, by brute force.

Each unit's θ is summed over a dense grid. All else (the kind of prior, its own numbers, the shape
and the coefficients) is integrated by importance sampling from quasi-random Student proposals.
"""

import numpy as np
from scipy import special, stats

from compound_survival.families import LogNormal
from compound_survival.model import hyperpriors, kinds
from tests.exact.problem import Draws

_STEPS = np.linspace(-3.9, 3.0, 200)
_GRID, _WIDTHS = 0.8 * np.sinh(_STEPS), 0.8 * np.cosh(_STEPS) * (_STEPS[1] - _STEPS[0])
_FREEDOM, _ROUNDS, _CHUNK = 4, 6, 16


class Quadrature:
    """A state holds the shared parameters, then the prior's level, then the kind's own numbers."""

    def __init__(self, problem):
        self.problem, self.sample, self.model = problem, problem.sample, problem.model
        model, sample = self.model, self.sample
        assert model.curve is None
        assert not model.random_effects
        self.is_rate = not isinstance(model.family, LogNormal)
        failed = np.mean(sample.by_unit(sample.events) > 0)
        self.kinds = kinds.kinds_for(self.is_rate, failed)
        # The first point of the grid is for units that never fail.
        self.grid = np.append(-300.0, np.median(problem.levels) + problem.scale * _GRID)
        self.widths = np.append(0.0, problem.scale * _WIDTHS)
        self.n_shared = model.size - 2 + model.has("exposure slope")

    def parameters(self, states):
        """The model's parameters. An exposure slope is a normal times an amplitude."""
        x = np.zeros((len(states), self.model.size))
        x[:, 2:] = states[:, : x.shape[1] - 2]
        if self.model.has("exposure slope"):
            mean, zero = hyperpriors.EXPOSURE_SLOPE
            above = special.log_ndtr(-states[:, [self.n_shared - 1]]) - np.log1p(-zero)
            x[:, self.model["exposure slope"]] *= mean * np.maximum(-above, 0)
        return x

    def log_prior(self, states):
        model, padded = self.model, np.pad(states, [(0, 0), (2, 0)])
        logs = stats.norm.logpdf(padded)
        logs[:, model["shape"]] = stats.norm.logpdf(
            padded[:, model["shape"]], scale=hyperpriors.LOG_SHAPE_SD
        )
        logs[:, model["coefficients"]] = stats.t.logpdf(
            padded[:, model["coefficients"]],
            hyperpriors.COEFFICIENT_FREEDOM,
            scale=model.regression.scales,
        )
        return logs[:, 2:].sum(axis=1)

    def centres(self, x):
        """The levels that priors are measured from."""
        problem = self.problem
        centre = np.interp(self.model.log_shapes(x)[:, 0], problem.shapes, problem.levels)
        risks = np.exp(problem.effects(np.vstack([problem.mode, x]))).mean(axis=1)
        return centre - np.log(risks[1:] / risks[0])

    def tail_penalty(self, x, masses):
        pooled = self.centres(x) - self.problem.above_pooled
        rates = np.append(0, np.exp(self.grid[1:])) / np.exp(pooled[:, None])
        return np.concatenate(
            [
                kinds.tail_penalty(m[None], r, self.problem.cut_short)
                for m, r in zip(masses, rates, strict=True)
            ]
        )

    def masses(self, kind, states):
        """The priors on θ, as draws × grid."""
        problem, own = self.problem, states[None, :, self.n_shared :]
        prior = kinds.priors(
            [kind], own[..., 0], own[..., 1:], problem.scale, -problem.above_pooled
        )
        centre = self.centres(self.parameters(states))
        prior, masses = prior.shifted(centre), np.zeros((len(states), len(self.grid)))
        for k in np.flatnonzero(prior.weight.any(axis=0)):
            mode = np.clip(prior.mode[:, [k]], self.grid[1], self.grid[-1])
            scale = np.maximum(prior.scale[:, [k]], np.interp(mode, self.grid, self.widths) / 2)
            z, q = (self.grid - mode) / scale, prior.skew[:, [k]]
            q = np.where(np.abs(q) < 1e-5, 1e-5, q)
            bell = np.exp((q * z - np.expm1(np.minimum(q * z, 50))) / q**2) * self.widths
            masses += prior.weight[:, [k]] * bell / bell.sum(axis=1, keepdims=True)
        masses[:, 0] = np.maximum(1 - prior.weight.sum(axis=1) - 1e-12, 0)
        return masses

    def shapes(self, x):
        return self.model.typical * np.exp(self.model.log_shapes(x))

    def trend(self, x):
        """The factor on each unit's rate that goes with its exposure."""
        if not self.model.has("exposure slope"):
            return np.ones((len(x), self.sample.n_units))
        logs = np.log(self.sample.by_unit(self.sample.time)) - self.model.mean_log_exposure
        return np.exp(x[:, self.model["exposure slope"]] * logs)

    def cumulative(self, x, ages):
        """Each row's Weibull or exponential cumulative hazard at θ = 1."""
        age, risk = self.model.family.age, np.exp(self.problem.effects(x))
        risk *= self.trend(x)[:, self.sample.unit_codes]
        return risk * age * (ages / age) ** self.shapes(x)

    def log_likelihoods(self, x):
        """Draws × units × grid."""
        sample, by_unit, shapes = self.sample, self.problem.by_unit, self.shapes(x)
        if not self.is_rate:
            return self._log_normal(shapes)
        rates, failed = np.exp(self.grid), sample.events > 0
        survived = self.cumulative(x, sample.lower if sample.step else sample.time)
        logs = -by_unit(survived)[..., None] * rates
        if sample.step:
            distinct, tally = self._tally(sample.upper, failed)
            within = (self.cumulative(x, sample.upper) - survived)[:, distinct, None]
            return logs + tally @ np.log(-np.expm1(-within * rates) + 1e-300)
        hazards = np.log(shapes * survived[:, failed] / sample.time[failed] + 1e-300)
        logs += by_unit(sample.events[failed] * hazards, failed)[..., None]
        return logs + np.outer(sample.by_unit(sample.events), self.grid)

    def _tally(self, values, rows):
        """One of each distinct value among some rows, and how many of each every unit has."""
        assert self.sample.covariates is None
        _, first, which = np.unique(values[rows], return_index=True, return_inverse=True)
        tally = self.problem.by_unit(np.eye(len(first))[which].T, rows).T
        return np.flatnonzero(rows)[first], tally

    def _log_normal(self, sigmas):
        sample, sigmas = self.sample, sigmas[..., None]
        gaps, failed = self.grid - np.log(sample.time)[:, None], sample.events > 0
        squares = self.problem.by_unit((gaps[failed] ** 2).T, failed).T
        logs = -squares / (2 * sigmas**2) - sample.by_unit(sample.events)[:, None] * np.log(sigmas)
        distinct, tally = self._tally(sample.time, ~failed)
        return logs + tally @ special.log_ndtr(gaps[distinct] / sigmas)

    def joint(self, kind, states):
        """The log posterior of each state, and its units' own posteriors up to a factor."""
        x, masses = self.parameters(states), self.masses(kind, states)
        table = self.log_likelihoods(x)
        tops = table.max(axis=2, keepdims=True)
        table = np.exp(np.maximum(table - tops, -300)) * masses[:, None]
        logs = (np.log(table.sum(axis=2)) + tops[..., 0]).sum(axis=1)
        if self.sample.entry is not None:
            assert self.sample.selected
            hazards = self.problem.by_unit(self.cumulative(x, self.sample.entry))
            entered = np.exp(np.maximum(-hazards[..., None] * np.exp(self.grid), -300))
            logs -= np.log(entered @ masses[..., None]).sum(axis=(1, 2))
        if self.is_rate:
            logs += self.tail_penalty(x, masses)
        return logs, table

    def weighed(self, kind, mean, covariance, count, rng):
        """States from a Student proposal, and the logs of weights that sum to their evidence."""
        uniform = stats.qmc.Sobol(len(mean) + 1, rng=rng).random(count).clip(1e-9, 1 - 1e-9)
        rng.shuffle(uniform)  # Resampling takes evenly spaced rows, which in order are not even.
        radii = np.sqrt(stats.chi2.ppf(uniform[:, :1], _FREEDOM) / _FREEDOM)
        states = mean + special.ndtri(uniform[:, 1:]) / radii @ np.linalg.cholesky(covariance).T
        logs = self.log_prior(states) + np.log(kind.probability / count)
        logs -= stats.multivariate_t(mean, covariance, df=_FREEDOM).logpdf(states)
        with np.errstate(all="ignore"):  # Far in a proposal's tails, where the weight is nil.
            parts = np.split(states, count // _CHUNK)
            logs += np.concatenate([self.joint(kind, part)[0] for part in parts])
        return states, np.where(np.isfinite(logs), logs, -np.inf)

    def proposal(self, kind, count, rng):
        """A mean and a covariance that suit a kind's posterior, and its rough log evidence."""
        widths = np.repeat([0.4, 1.0], [self.n_shared + 1, kind.size])
        mean, covariance = 0 * widths, np.diag(widths**2)
        for _ in range(_ROUNDS):
            states, logs = self.weighed(kind, mean, covariance, count, rng)
            weights = special.softmax(logs)
            while effective_size(weights) < count / 6:
                weights = weights**0.8 / np.sum(weights**0.8)
            mean = weights @ states
            covariance = 0.1 * covariance + 0.9 * np.cov(states.T, aweights=weights)
        return mean, covariance, special.logsumexp(logs)

    def simulate(self, kind, states, horizon, rng, repeats):
        """The fields of `Draws`, with so many draws of every unit's θ for each state."""
        sample, masses = self.sample, self.masses(kind, states)[:, 1:]
        cumulative = self.joint(kind, states)[1].cumsum(axis=2)
        cumulative = (cumulative / cumulative[..., -1:]).reshape(-1, len(self.grid))
        each = np.arange(len(cumulative))[:, None]
        levels = each + (np.arange(repeats) + rng.random((len(each), 1))) / repeats
        points = np.searchsorted((cumulative + each).ravel(), levels) - each * len(self.grid)
        points = rng.permuted(points, axis=1).reshape(len(states), -1, repeats).swapaxes(1, 2)
        points = points.reshape(-1, sample.n_units)
        theta = self.grid[points] + self.widths[points] * rng.uniform(-0.5, 0.5, points.shape)

        x = self.parameters(states).repeat(repeats, axis=0)
        own, ages = theta[:, sample.unit_codes], (sample.time, sample.time + horizon)
        if self.is_rate:
            start, stop = (np.exp(own) * self.cumulative(x, t) for t in ages)
            theta = np.exp(theta) * self.trend(x)
        else:
            start, stop = (-special.log_ndtr((own - np.log(t)) / self.shapes(x)) for t in ages)
        masses /= masses.sum(axis=1, keepdims=True)
        centred = self.grid[1:] - (masses @ self.grid[1:])[:, None]
        spreads = np.sqrt(np.vecdot(masses, centred**2)).repeat(repeats)[:, None]
        return x, spreads, theta, *self.problem.future(stop - start, rng)


def effective_size(weights):
    return 1 / np.sum(weights**2)


def draws_by_quadrature(problem, horizon, size, seed=0):
    """Draws from the exact posterior, at a cost of about twice `size` passes over the units."""
    exact, rng = Quadrature(problem), np.random.default_rng(seed)
    proposals = [exact.proposal(kind, max(size // 64, 128), rng) for kind in exact.kinds]
    shares = special.softmax([evidence for *_, evidence in proposals])
    counts = 2 ** np.rint(np.log2(np.maximum(size * shares, size / 32))).astype(int)
    found = [
        exact.weighed(kind, mean, covariance, count, rng)
        for kind, (mean, covariance, _), count in zip(exact.kinds, proposals, counts, strict=True)
    ]
    weights = special.softmax(np.concatenate([logs for _, logs in found]))
    picks = np.searchsorted(np.cumsum(weights), (np.arange(size // 4) + 0.5) / (size // 4))
    copies = np.split(np.bincount(picks, minlength=len(weights)), np.cumsum(counts)[:-1])
    parts = []
    for kind, (states, _), own in zip(exact.kinds, found, copies, strict=True):
        states = states.repeat(own, axis=0)
        for start in range(0, len(states), _CHUNK):
            parts.append(exact.simulate(kind, states[start : start + _CHUNK], horizon, rng, 10))
    return Draws(*map(np.concatenate, zip(*parts, strict=True)), effective_size(weights))
