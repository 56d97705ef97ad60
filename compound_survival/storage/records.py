"""All that a stored fit may hold. A name here is in users' files, so it outlives its class."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from compound_survival import families, methods
from compound_survival.arrays import Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.inference.amplitudes import AmplitudePosterior
from compound_survival.inference.dispersion import Dispersion
from compound_survival.inference.grid import Grid
from compound_survival.inference.likelihood import Likelihood, likelihood_of
from compound_survival.inference.likelihood.curves import HazardCurves, IntervalCurves
from compound_survival.inference.likelihood.tabulated import GeneralCurves, Nodes
from compound_survival.inference.population import Population
from compound_survival.inference.priors import ClassPosteriors, PriorDraws, PriorTable, Widening
from compound_survival.inference.summary import Effects
from compound_survival.inference.terms import Terms
from compound_survival.methods import known_censoring
from compound_survival.methods.bayes import BayesRule
from compound_survival.methods.fox import gamma, joint, robbins, shift, threshold, uniform
from compound_survival.methods.fox.counts import Counts
from compound_survival.methods.fox.tally import Comb, Tally
from compound_survival.methods.imputation import ModeCurves
from compound_survival.methods.kernel_ratio import method as kernel_ratio
from compound_survival.methods.kernel_ratio.density import Density
from compound_survival.methods.local.fleet import FleetCurve
from compound_survival.methods.local.rule import ProductLimitRule
from compound_survival.methods.modes import ModesRule
from compound_survival.methods.sequence import Sequence, Stage
from compound_survival.model.curve import Curve, Process
from compound_survival.model.hyperpriors import Amplitude
from compound_survival.model.mixture import Mixture
from compound_survival.model.model import Block, Model
from compound_survival.model.regression import Regression
from compound_survival.posterior import Marginals, Posterior, Scenarios
from compound_survival.product_limit.local import cells as local_cells
from compound_survival.product_limit.risk import RiskTable
from compound_survival.results import Results, Settings
from compound_survival.results.fit import Fit
from compound_survival.results.modes import ModesFit
from compound_survival.sample.calendar import Dates, Periods
from compound_survival.sample.covariates import Design, Encoding
from compound_survival.sample.formula import Factor, ParsedFormula
from compound_survival.sample.kinds import Lifetimes, RepairLog, Returns, Totals
from compound_survival.sample.modes import Imputed
from compound_survival.sample.safety import require_safe
from compound_survival.sample.stream import Stream
from compound_survival.sample.table import Source
from compound_survival.storage.graph import record, state, unstorable
from compound_survival.storage.values import VALUES, parts

_DISTRIBUTIONS = {k: d for k, d in vars(stats).items() if isinstance(d, stats.rv_continuous)}
_FOX = "_method family _bounds estimates"


def _check_terms(formula: Encoding | ParsedFormula) -> None:
    for term in formula.terms:
        for factor in term:
            require_safe(factor)


def _check_stream(stream: Stream) -> None:
    """A stream parses its formula anew for each fit, and hands `given` to the reader by name."""
    if "formula" in stream.given or not isinstance(stream.variables, pd.DataFrame):
        raise Refusal("a stream has the wrong columns")
    if stream.formula is not None:
        _check_terms(ParsedFormula(stream.formula, stream.variables.columns))


def _own_curves(likelihood: Likelihood) -> Ints | None:
    """The argument of `likelihood_of`, which a likelihood keeps only by owner."""
    if (by_owner := likelihood.predictor.records.own_curve) is None:
        return None
    by_unit = np.full(len(likelihood.terms.units), -1)
    by_unit[likelihood.terms.parents] = by_owner
    return by_unit


def _settings(fit: partial[Fit]) -> Any:
    if fit.func != Fit.of:
        raise unstorable(fit.func)
    return fit.args[0]


def _distribution_name(frozen: Any) -> str:
    name = str(frozen.dist.name)
    if type(frozen.dist) is not type(_DISTRIBUTIONS.get(name)):
        problem = f"is a {type(frozen.dist).__name__}, and a stored fit holds no code"
        raise Refusal(problem, "use one of SciPy's named distributions", "censoring")
    return name


def _sparse(values: Floats, columns: Ints, starts: Ints, shape: tuple[int, int]) -> Any:
    matrix = sparse.csr_array((values, columns, starts), shape)
    matrix.check_format()  # SciPy's products trust the positions.
    return matrix


RECORDS = {
    **VALUES,
    # Shipped families and methods go by the names that select them.
    **{
        f"{name} {role}": record(kind)
        for role, package in [("family", families), ("method", methods)]
        for kind in map(vars(package).get, package.__all__)
        if (name := getattr(kind, "name", "custom")) != "custom"
    },
    # The results
    "results": record(Results),
    "settings": record(Settings),
    "fit": record(Fit),
    "modes fit": record(ModesFit),
    "sequence": record(Sequence),
    "stage": record(Stage),
    "fit by settings": parts(partial, lambda given: partial(Fit.of, given), settings=_settings),
    # The rows
    "lifetimes": record(Lifetimes),
    "imputed lifetimes": record(Imputed),
    "warranty returns": record(Returns),
    "totals": record(Totals),
    "repair log": record(RepairLog),
    "stream": record(Stream, check=_check_stream),
    "source": record(Source),
    "calendar of dates": record(Dates),
    "calendar of periods": record(Periods),
    "design": record(Design),
    "encoding": record(Encoding, check=_check_terms),
    "factor": record(Factor),
    # The model
    "model": record(Model),
    "block": record(Block),
    "regression": record(Regression),
    "curve": record(Curve),
    "process": record(Process),
    "amplitude": record(Amplitude),
    "mixture": record(Mixture),
    # The posterior
    "bayes rule": record(BayesRule),
    "modes rule": record(ModesRule),
    "mode curves": record(ModeCurves),
    "population": record(Population),
    "posterior": record(Posterior),
    "marginals": record(Marginals),
    "scenarios": record(Scenarios),
    "effects": record(Effects),
    "amplitude posterior": record(AmplitudePosterior),
    "dispersion": record(Dispersion),
    "grid": record(Grid),
    "prior draws": record(PriorDraws),
    "prior table": record(PriorTable),
    "widening": record(Widening),
    "class posteriors": record(ClassPosteriors),
    "hazard curves": record(HazardCurves),
    "interval curves": record(IntervalCurves),
    "general curves": record(GeneralCurves),
    "nodes": record(Nodes),
    "terms": record(Terms),
    "likelihood": parts(
        Likelihood,
        likelihood_of,
        model="model",
        terms="terms",
        near=lambda likelihood: vars(likelihood).get("_near"),
        own_curves=_own_curves,
        subclasses=True,
    ),
    # Gogate's rules
    "product-limit rule": record(ProductLimitRule),
    "fleet curve": record(FleetCurve),
    "local grid": record(local_cells.Grid),
    "local scale": record(local_cells.Scale),
    "kernel-ratio rule": record(kernel_ratio._KernelRatioRule),
    "density": record(Density, "table family order bandwidth tilt"),
    "risk table": record(RiskTable),
    "known-censoring rule": record(known_censoring._KnownCensoringRule),
    "weighted statistics": record(known_censoring._Group),
    # Fox's rules
    "robbins rule": state(robbins._RobbinsRule, f"{_FOX} _cap _cutoff _window _counts _upper"),
    "fox-uniform rule": state(
        uniform._UniformRule, f"{_FOX} _tally _prior_bandwidth _bandwidth _mesh _cap _repair"
    ),
    "fox-shift rule": state(shift._ShiftRule, f"{_FOX} _width _plug_in _tally _comb _h _divisions"),
    "fox-gamma rule": state(
        gamma._GammaRule, f"{_FOX} _tally _bandwidth _cap _repair _scale _log_sums"
    ),
    "count test": state(threshold._CountTest, f"{_FOX} _threshold _counted _counts"),
    "window test": state(
        threshold._WindowTest, f"{_FOX} _threshold _counted _tally _two_sided _step _bandwidth"
    ),
    "joint rule": state(joint._JointRule, "_method family _counts _theta _xi _masses estimates"),
    "counts": state(Counts, "_method _window _series exposure _tally"),
    "tally": state(Tally, "keys weights _running size total"),
    "comb": state(Comb, "_cells size _counts _moments _levels"),
    # SciPy
    "sparse matrix": parts(
        sparse.csr_array,
        _sparse,
        values="data",
        columns="indices",
        starts="indptr",
        shape="shape",
    ),
    "distribution": parts(
        type(stats.expon()),
        lambda name, arguments, keywords: _DISTRIBUTIONS[name](*arguments, **keywords),
        name=_distribution_name,
        arguments="args",
        keywords="kwds",
    ),
}
