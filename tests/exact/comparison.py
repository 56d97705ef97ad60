"""How far the engine's answers lie from the exact ones."""

import numpy as np

LEVELS = np.array([0.025, 0.975])


def _rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def _largest(values):
    return float(np.ravel(values)[np.abs(values).argmax()])


def errors(case, draws):
    """The engine's answers less the exact ones, by name."""
    return unit_errors(case, draws) | parameter_errors(case, draws) | forecast_errors(case, draws)


def unit_errors(case, draws):
    """In posterior standard deviations, as a root mean square over units, and at worst."""
    exact, sd = draws.estimates, draws.estimates.std(axis=0)
    means = (case.fitter.estimates_.estimate.to_numpy() - exact.mean(axis=0)) / sd
    ends = case.fitter.results_._fit.rule.posterior.uncertain.quantiles(LEVELS)
    lower, upper = (ends - np.quantile(exact, LEVELS, axis=0)) / sd
    return {
        "estimates": _rms(means),
        "worst estimate": _largest(means),
        "lower ends": _rms(lower),
        "upper ends": _rms(upper),
    }


def parameter_errors(case, draws):
    """In posterior standard deviations, at worst. A standard error's is relative."""
    fitter, effects, x = case.fitter, case.fitter.results_._fit.rule.effects, draws.parameters
    model, found = effects.model, {}
    if model.has("shape"):
        shapes = x[:, model.index("shape")]
        found["shape"] = (effects.means[model.index("shape")] - shapes.mean()) / shapes.std()
    if model.has("groups 0"):
        found |= _effect_errors(
            np.log(fitter.group_estimates_.iloc[:, :3]), x[:, model["groups 0"]]
        )
    if model.has("coefficients"):
        exact = model.regression.coefficients(x[:, model["coefficients"]])
        table = fitter.coefficients_
        found |= _effect_errors(table[["coef", "coef lower 95%", "coef upper 95%"]], exact)
        found["standard errors"] = _largest(table["se(coef)"].to_numpy() / exact.std(axis=0) - 1)
    exact = np.quantile(draws.spreads, [0.5, *LEVELS], axis=0)
    spreads = (fitter.variance_components_.to_numpy().T - exact) / draws.spreads.std(axis=0)
    return found | {"spreads": _largest(spreads[0]), "spreads' ends": _largest(spreads[1:])}


def _effect_errors(table, exact):
    wanted = np.vstack([exact.mean(axis=0), np.quantile(exact, LEVELS, axis=0)])
    found = (table.to_numpy().T - wanted) / exact.std(axis=0)
    return {"coefficients": _largest(found[0]), "coefficients' ends": _largest(found[1:])}


def forecast_errors(case, draws):
    """Relative for the fleet. The units' are root mean squares, in standard deviations."""
    fitter, horizon = case
    totals = not fitter.results_._fit.sample.has_ages
    options = {"exposure": np.ones(len(fitter.estimates_))} if totals else {}
    fleet = fitter.forecast(horizon, **options).iloc[0]
    lower, upper = np.quantile(draws.counts.sum(axis=1), LEVELS, method="inverted_cdf")
    units = fitter.forecast(horizon, by="unit", **options).droplevel("horizon")
    running = fitter.estimates_.index.get_indexer(units.index)
    counts, expected = draws.counts[:, running], draws.expected[:, running].mean(axis=0)
    ends = np.quantile(counts, LEVELS, axis=0, method="inverted_cdf")
    return {
        "fleet's mean": fleet.expected / expected.sum() - 1,
        "fleet's lower": fleet.lower / lower - 1,
        "fleet's upper": fleet.upper / upper - 1,
        "units' means": _rms((units.expected - expected) / counts.std(axis=0)),
        "units' ends": float(np.abs(units[["lower", "upper"]].to_numpy().T - ends).mean()),
    }
