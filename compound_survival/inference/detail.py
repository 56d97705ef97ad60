"""The prior whose detail grows with the data, and its weight against the kinds of fixed size."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from compound_survival.arrays import Floats
from compound_survival.inference import tuning
from compound_survival.inference.bells import BellFit, Bells
from compound_survival.inference.classes import Classes
from compound_survival.inference.gaussian import even_scores
from compound_survival.inference.grid import Grid
from compound_survival.inference.laplace import Laplace
from compound_survival.inference.layout import grid_for
from compound_survival.inference.likelihood.base import Path
from compound_survival.inference.npmle import solve_npmle
from compound_survival.inference.sampler import resample
from compound_survival.inference.scenarios import evenly_ordered
from compound_survival.inference.target import Nodes, Target
from compound_survival.model import hyperpriors
from compound_survival.model.mixture import Mixture

_FEWEST_UNITS = 100  # Fewer cannot pay for more parameters than the fixed kinds have.
# The NPMLE gains about this much in log-likelihood even on the right kind, and more for each atom
# past the usual number, as well-observed units then each draw one to themselves.
_CHANCE_GAIN, _GAIN_AN_ATOM, _USUAL_ATOMS = 2.5, 0.4, 16
_CLASSES, _POINTS = 1200, 600
_REFITS = 8  # The draws come from so many fits, each with its own number of bells and shape.
_GAP = 0.05  # In log-likelihood, which is near enough to the NPMLE.
_NEGLIGIBLE = 0.01


class Draws(NamedTuple):
    """Equally likely priors, each measured from the level at its place on the line."""

    priors: Mixture
    places: Floats


def detailed_priors(
    fit: Laplace, target: Target, rivals: Draws, freedom: float
) -> tuple[Draws, float] | None:
    """Draws of the detailed prior and its weight, unless that is negligible.

    The shape keeps the posterior that the kinds of fixed size gave it, since against a free prior
    the likelihood of single lifetimes would rise without end.

    Parameters
    ----------
    rivals, freedom
        Draws from the kinds of fixed size, and how many parameters they have on average.
    """
    nodes = target.nodes
    if fit.likelihood.size < _FEWEST_UNITS:
        return None
    middle, error = float(rivals.places.mean()), float(rivals.places.std())
    # No prior fits better than the NPMLE, so most fleets end here.
    rough = _tabulator(fit, nodes, nodes.classes, nodes.path, nodes.grid)(middle)
    masses, highest = _npmle(rough)
    atoms = max(int(np.count_nonzero(masses > 1e-9)), _USUAL_ATOMS)
    gain = highest - rough.log_likelihoods(rough.grid.masses(rivals.priors)).max()
    if not gain > _CHANCE_GAIN + _GAIN_AN_ATOM * (atoms - _USUAL_ATOMS):
        return None

    at = _tabulator(fit, nodes, *_finer(fit, nodes, middle))
    bells = at(middle)

    def score(priors: Mixture, freedom: float) -> float:
        masses = bells.grid.masses(priors)
        logs = bells.log_likelihoods(masses) + target.corrections(priors, masses, bells.grid)
        return float(logs.max()) - hyperpriors.PARAMETER_COST * freedom

    rival = score(rivals.priors, freedom)
    fits = bells.ladder(_npmle(bells)[0])
    scores = np.array([score(bells.priors(own.x[None]), own.freedom) for own in fits])
    search = hyperpriors.SEARCH_COST * atoms / _USUAL_ATOMS
    weight = float(special.expit(scores.max() - search - rival))
    if not weight > _NEGLIGIBLE:
        return None
    places = np.clip(middle + error * even_scores(_REFITS), -1, 1)
    return _draws(at, places, fits, special.softmax(scores)), weight


def _finer(fit: Laplace, nodes: Nodes, place: float) -> tuple[Classes, Path, Grid]:
    """Classes and a grid whose errors, which go with their squares, stay below 1/√n."""
    likelihood, line, here = fit.likelihood, nodes.line, np.array(place)
    root = likelihood.size**0.25
    classes = likelihood.classes(line.at(here), 1.5 * min(1 / root, 0.15), _CLASSES, rough=True)
    path = likelihood.along(classes, *line.at(np.array([-1.0, 1.0])))
    curves, levels = [path(line.at(here))], nodes.along(nodes.levels, here[None])
    anchor, span = (np.zeros(1), nodes.scale), (nodes.grid.x[0], nodes.grid.x[-1])
    has_zero, fineness = nodes.grid.has_zero, float(np.clip(root / 5, 1, 4))
    grid = grid_for(curves, classes.weights, levels, anchor, span, has_zero, _POINTS, fineness)
    return classes, path, grid


def _draws(
    at: Callable[[float], Bells], places: Floats, fits: list[BellFit], chances: Floats
) -> Draws:
    """Each place takes one of the fits by its chance, refits it there, and draws around it."""
    chosen = resample(chances, len(places))[evenly_ordered(len(places))]
    pairs, copies = np.unique(np.column_stack([places, chosen]), axis=0, return_counts=True)
    counts = copies * (tuning.SCENARIOS // len(places))
    parts = [
        at(place).draws(at(place).fit(fits[int(index)].x), count)
        for (place, index), count in zip(pairs, counts, strict=True)
    ]
    return Draws(Mixture.joined(parts), pairs[:, 0].repeat(counts))


def _tabulator(
    fit: Laplace, nodes: Nodes, classes: Classes, path: Path, grid: Grid
) -> Callable[[float], Bells]:
    """The likelihood of priors at any place on the line."""
    weights, is_rate = classes.weights, fit.model.family.link == "log"
    sharpest = classes.coarseness()

    @cache
    def at(place: float) -> Bells:
        x, level = nodes.line.at(np.array(place)), nodes.along(nodes.levels, np.array(place))
        table, tops = path(x).table(grid, float(level))
        constant = float(tops @ weights + fit.prior.log_density(x))
        return Bells(grid, table, weights, constant, is_rate, nodes.scale, sharpest)

    return at


def _npmle(bells: Bells) -> tuple[Floats, float]:
    masses = solve_npmle(bells.table, bells.weights, _GAP)[0]
    return masses, float(bells.log_likelihoods(masses[None])[0])
