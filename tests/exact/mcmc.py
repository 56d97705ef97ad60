"""The default method's posterior with curves or groups, by NumPyro's No-U-Turn sampler.

Here the prior on θ is of the gamma kind alone, so that each θ is integrated in closed form. The
engine is compared under `only_gamma`, which makes it assume the same.
"""

from contextlib import contextmanager
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special as functions
from numpyro import diagnostics, infer
from scipy import special, stats

from compound_survival.inference import averaging
from compound_survival.model import hyperpriors, kinds
from compound_survival.model.hyperpriors import Amplitude
from compound_survival.model.model import PROCESSES
from tests.exact.problem import Draws

jax.config.update("jax_enable_x64", True)

*_OTHERS, _GAMMA = kinds.kinds_for(False, 1.0)[: kinds.GAMMA + 1]
_SCORES = np.linspace(-5, 5, 401)


@contextmanager
def only_gamma():
    """A context in which the default method gives every other kind of prior no chance."""
    chosen = [*(kind._replace(probability=1e-200) for kind in _OTHERS), _GAMMA]
    with (
        mock.patch.object(kinds, "kinds_for", return_value=chosen),
        mock.patch.object(averaging, "detailed_priors", return_value=None),
    ):
        yield


class Chain:
    """A state holds standard normal numbers: the model's parameters, then a block's amplitudes."""

    def __init__(self, problem):
        self.problem, self.sample, self.model = problem, problem.sample, problem.model
        model, sample = self.model, self.sample
        assert sample.entry is sample.covariates is sample.stratum is None
        assert not sample.step
        self.blocks = {k: b for k, b in model.blocks.items() if isinstance(b.prior, Amplitude)}
        self.failures = sample.by_unit(sample.events)
        self.first_rows = np.unique(sample.unit_codes, return_index=True)[1]
        self.variations = kinds.priors(
            [_GAMMA], 0 * _SCORES[None], _SCORES[None, :, None], problem.scale
        ).scale[:, 0]
        # The penalty goes by E θ²/E θ over the pooled rate, which for an atom is its rate.
        self.penalties = kinds.tail_penalty(np.eye(len(_SCORES)), np.exp(_SCORES), 1.0)
        if model.curve is not None:
            assert sample.time.max() <= model.curve.oldest
            seen = slice(model.curve.n_seen)
            self.exposure = problem.by_unit(self.passed(sample.time).T).T[:, seen]
            ending = np.eye(model.curve.n_seen)[model.curve.locate(sample.time)[0]]
            self.counts = problem.by_unit(ending.T * sample.events).T

    def passed(self, ages):
        """The share of each cell's hazard that comes before each age."""
        cell, share = self.model.curve.locate(ages)
        return np.clip((cell + share)[:, None] - np.arange(len(self.model.curve.edges) - 1), 0, 1)

    def parameters(self, state, wanders):
        """The model's parameters, and each block's amplitude."""
        model, amplitudes = self.model, {}
        x = state[: model.size].at[model["shape"]].multiply(hyperpriors.LOG_SHAPE_SD)
        for z, (name, block) in zip(state[model.size :], self.blocks.items(), strict=True):
            above = functions.log_ndtr(-z) - np.log1p(-block.prior.chance_of_zero)
            amplitudes[name] = block.prior.mean * jnp.maximum(-above, 0)
            amplitudes[name] *= wanders if name in PROCESSES else 1
            x = x.at[model[name]].multiply(amplitudes[name])
        return x, amplitudes

    def baseline(self, x):
        """At θ = 1, each unit's cumulative hazard, and the sum of the failures' log hazards."""
        model, sample, curve = self.model, self.sample, self.model.curve
        shape, risks = model.typical * jnp.exp(x[model["shape"]].sum()), 0.0 * self.failures
        for name, block in model.intercepts.items():
            risks += x[model[name]][sample.groups[self.first_rows, block.by]]
        if curve is None:
            rows = model.family.age * jnp.exp(shape * np.log(sample.time / model.family.age))
            totals = jax.ops.segment_sum(rows, sample.unit_codes, sample.n_units)
            logs = sample.events @ jnp.log(shape * rows / sample.time)
            return totals * jnp.exp(risks), logs + self.failures @ risks
        seen = slice(curve.n_seen)
        powers = jnp.exp(shape * np.log(curve.edges[1:][seen] / curve.oldest))
        logs = jnp.log(jnp.diff(powers, prepend=0.0))
        for name in PROCESSES:
            logs += model.blocks[name].process.basis[seen] @ x[model[name]]
        logs += jnp.log(curve.reference_age / (jnp.exp(logs) @ curve.before_reference[seen]))
        logs += risks[:, None]
        for name, block in model.random_effects.items():
            if block.by == "unit":
                own, codes = x[model[name]].reshape(block.count, -1), self.problem.own_curves
                logs += (own[codes] * (codes >= 0)[:, None]) @ block.process.basis[seen].T
        return (self.exposure * jnp.exp(logs)).sum(axis=1), (self.counts * logs).sum()

    def gamma(self, state, totals):
        """The prior's shape and rate, whose mean is measured from the best one for the baseline."""
        model, problem = self.model, self.problem
        best = self.failures.sum() / totals.sum()
        for _ in range(3):
            weights = 1 / (1 + problem.spread**2 * best * totals)
            best = (weights @ self.failures) / (weights @ totals)
        level = kinds._LEVEL_SCALE * problem.scale * jnp.sinh(state[model.index("level")])
        shape = jnp.interp(state[model.index("spread")], _SCORES, self.variations) ** -2
        return shape, shape / (best * jnp.exp(level))

    def log_likelihood(self, state, wanders):
        totals, logs = self.baseline(self.parameters(state, wanders)[0])
        shape, rate = self.gamma(state, totals)
        units = functions.gammaln(shape + self.failures) - functions.gammaln(shape)
        units += shape * jnp.log(rate) - (shape + self.failures) * jnp.log(rate + totals)
        level = kinds._LEVEL_SCALE * self.problem.scale * jnp.sinh(state[self.model.index("level")])
        weight = min(self.problem.cut_short / kinds._MANY_CUT_SHORT, 1.0)
        excess = weight * (level + self.problem.above_pooled) + jnp.log1p(1 / shape)
        penalty = jnp.interp(excess, _SCORES, self.penalties)
        return logs + units.sum() + penalty

    def either(self, state):
        """The log-likelihood of an exact Weibull and of a wandering curve, with their chances."""
        chances = np.array([hyperpriors.EXACT_WEIBULL, 1 - hyperpriors.EXACT_WEIBULL])
        return jax.vmap(self.log_likelihood, (None, 0))(state, jnp.arange(2.0)) + np.log(chances)

    def potential(self, state):
        return state @ state / 2 - functions.logsumexp(self.either(state))

    def complete(self, state, uniform):
        """A state's parameters and amplitudes, and the gamma posterior of each unit's θ."""
        x, amplitudes = self.parameters(state, uniform > jax.nn.softmax(self.either(state))[0])
        totals = self.baseline(x)[0]
        shape, rate = self.gamma(state, totals)
        return x, amplitudes, shape, shape + self.failures, rate + totals

    def cumulative(self, x, increments, ages):
        """Each row's cumulative hazard at θ = 1, as draws × rows, for several sets of ages."""
        model, units, risks = self.model, self.sample.unit_codes, np.exp(self.problem.effects(x))
        if model.curve is None:
            age, shapes = model.family.age, model.typical * np.exp(model.log_shapes(x))
            return [risks * age * (t / age) ** shapes for t in ages]
        logs = increments[:, None]
        if self.problem.own_curves is not None:
            logs = logs + model.departures(x, "unit", self.problem.own_curves)
        rises = np.broadcast_to(np.exp(logs), (len(x), self.sample.n_units, logs.shape[-1]))
        found = np.empty((len(ages), *risks.shape))
        for table, shares in zip(found, map(self.passed, ages), strict=True):
            for unit in range(self.sample.n_units):
                table[:, units == unit] = rises[:, unit] @ shares[units == unit].T
        return found * risks


def future_increments(model, x, amplitudes, rng):
    """The fleet's log increments from now on: a fading power law, times a factor of mean 1."""
    roughness, bending = (amplitudes[name][:, None] for name in PROCESSES)
    wandering = np.hypot(roughness / hyperpriors.ROUGHNESS.mean, bending / hyperpriors.BENDING.mean)
    rising = x[:, model["shape"]] > 0
    persistence = np.where(rising, hyperpriors.RISE_PERSISTENCE, hyperpriors.FALL_PERSISTENCE)
    logs = model.log_increments(x, (persistence / (wandering + 1e-9))[:, 0])
    shock = hyperpriors.CALENDAR_SHOCK * roughness**2 / (roughness**2 + hyperpriors.SHOCK_ONSET**2)
    ahead, length = np.maximum(model.curve.log_ages, 0), hyperpriors.BEND_LENGTH
    bent = 2 * (bending * length) ** 2 * (ahead / length + np.expm1(-ahead / length))
    return logs + rng.normal(0, shock) - (shock**2 + roughness**2 * ahead + bent) / 2


def draws_by_mcmc(problem, horizon, size, seed=0, repeats=5):
    """Draws from a chain of `size` states, with so many draws of every unit's θ for each."""
    chain, rng, sample = Chain(problem), np.random.default_rng(seed), problem.sample
    kernel = infer.NUTS(potential_fn=chain.potential, target_accept_prob=0.9, max_tree_depth=8)
    sampler = infer.MCMC(kernel, num_warmup=600, num_samples=size, progress_bar=False)
    start = np.append(np.zeros(problem.model.size), np.ones(len(chain.blocks)))
    sampler.run(jax.random.key(seed), init_params=jnp.array(start))
    states = sampler.get_samples()
    effective = diagnostics.effective_sample_size(np.array(states)[None]).min()
    completed = jax.jit(jax.vmap(chain.complete))(states, rng.random(size))
    x, amplitudes, shape, shapes, rates = jax.tree.map(np.array, completed)

    model, age, past, ahead = problem.model, problem.model.family.age, None, None
    if model.curve is not None:
        past, ahead = model.log_increments(x), future_increments(model, x, amplitudes, rng)
    (reference,) = chain.cumulative(x, past, [np.full(len(sample), age)])
    before, after = chain.cumulative(x, ahead, [sample.time, sample.time + horizon])
    spreads = [amplitudes[name] for name in model.intercepts]
    spreads = np.column_stack([*spreads, np.sqrt(special.polygamma(1, shape))])
    parts = []
    for _ in range(repeats):
        theta = stats.gamma.rvs(shapes, scale=1 / rates, random_state=rng)
        future = problem.future(theta[:, sample.unit_codes] * (after - before), rng)
        parts.append((x, spreads, theta * reference[:, chain.first_rows] / age, *future))
    return Draws(*map(np.concatenate, zip(*parts, strict=True)), float(effective))
