"""The statistical choices that were made by judgement or by tuning, each with its reason.

Spreads are on the link scale, where 1 is a factor of e in a rate. The benchmark that a number was
tuned on is named beside it. The kinds of prior state their own numbers, in `kinds`.
"""

from typing import NamedTuple


class Amplitude(NamedTuple):
    """An exponential prior on a standard deviation, which may also be zero."""

    mean: float
    chance_of_zero: float = 0.0


# Shapes and coefficients

LOG_SHAPE_SD = 1.0
"""Most shapes lie between a seventh and seven times the typical one."""
STRATUM_SHAPES = Amplitude(0.5)
"""Users give strata because they expect their shapes to differ."""
COEFFICIENT_SCALE = 2.5
"""Of a standardised coefficient, as is usual for a weakly informative prior."""
CATEGORY_SCALE = 1.5
"""Of one level's effect, however rare it is. Two levels then mostly differ by under 70 times."""
COEFFICIENT_FREEDOM = 3.0
"""Student's tails, since an accelerated test can have a standardised effect of 10 or more."""
OUTLIER = 20.0
"""A covariate this many standard deviations from its median counts as only that far in averages."""
STRATUM_LEVEL_SD = 3.0
"""Wide enough to leave a stratum's level to its own failures."""
GROUPS = Amplitude(0.7)
"""Sites and suppliers differ about as much as units do."""
USUAL_SPREAD = 0.6
"""The median of the log-normal prior on the units' spread in the one-component fit."""
EXPOSURE_SLOPE = Amplitude(0.5, chance_of_zero=0.9)
"""Of the log rate on the log exposure of totals. It is mostly zero, which the scoreboard needs."""
ROW_DISPERSION = Amplitude(0.5, chance_of_zero=0.5)
"""The coefficient of variation of a unit's rate from one row of totals to the next."""

# The flexible hazard, all tuned on the real fleets' backtests. Its time scale is log(1 + t/s).

ONSET = 0.5
"""s over a typical age. Below s the hazard is nearly a power law, and above it wanders in log t."""
ROUGHNESS = Amplitude(0.2)
"""Of the fleet's Brownian motion, which makes steps and humps."""
BENDING = Amplitude(0.2)
"""Of the fleet's local slope, an Ornstein-Uhlenbeck process, which makes bathtubs."""
BEND_LENGTH = 0.8
"""How long a local slope lasts."""
EXACT_WEIBULL = 0.15
"""The chance that the fleet neither wanders nor ever leaves its power law. Real fleets punish
more, and fleets that do follow a Weibull punish less."""
STAYS_WEIBULL = 0.5
"""The chance that a Weibull with a mix of rates, once it has explained a curved past, goes on."""
MIXTURE_COST = 1.5
"""In log evidence, for the further parameters of a mix of rates that can stand in for a curve."""
RISE_PERSISTENCE, FALL_PERSISTENCE = 0.05, 1.5
"""Past the data, a power law fades out over this much log age, divided by the wandering seen. In
real fleets a rising hazard soon levels off, and a falling one goes on falling."""
HIGHEST_FUTURE = 0.975
"""Past the data, no scenario's hazard is over twice this quantile of them all."""
ORDINARY_EFFECTS = 2.0
"""Past the data, a power law lasts e times as long for each unit of log hazard by which the
covariates span more than this. In an accelerated test, items in use are past the oldest age by the
clock, but not by their wear."""
CALENDAR_SHOCK, SHOCK_ONSET = 0.4, 0.5
"""What made the hazard wander may have been the calendar, so the next period may differ at every
age. This is that factor's largest standard deviation, and the roughness at which it is half so."""
UNIT_SLOPES = Amplitude(0.15, chance_of_zero=0.2)
UNIT_ROUGHNESS = Amplitude(0.3, chance_of_zero=0.2)
"""Of each unit's own slope and Brownian motion."""
UNIT_RISE = 0.5
"""The most that a machine's own log rate rises past its record, or a burst of repairs runs away."""
STRATUM_SLOPES = Amplitude(0.7)
"""Users give strata because they expect their curves to differ."""
STRAY_GAP, STRAY_ITEMS = 2.0, 3
"""The record ends before a gap of this factor in age, if no more than so many items outlive it.
They are as likely mistyped as real, and must not settle the extrapolation."""

# The detailed prior, tuned on the scoreboard and the tuning scenarios


class BellPrior(NamedTuple):
    """Normal priors on the parameters of the detailed prior's bells, to keep a fit finite."""

    odds_sd: float
    never_fail: float
    mode_sd: float
    spread: float
    common_spread_sd: float
    own_spread_sd: float


BELLS = BellPrior(4.0, -7.0, 3.0, 0.1, 1.5, 0.8)
"""The log spreads share a part, so that several sharp clusters make the next likelier sharp."""
OPEN_MODE_SD = 0.75
"""For a bell on a side where censoring bounds nothing. Of a lot that outlasts the record the data
say only that it is good. A rate then stays near zero, but a mean goes as far as it is let."""
PARAMETER_COST = 1.0
"""In log-likelihood, as in Akaike's criterion. The evidence would charge half of log n, and so hold
to too plain a prior until its misfit had cost several times the NPMLE's regret."""
SEARCH_COST = 1.5
"""In log-likelihood, for choosing among the bells. It grows with the detail that data resolve."""

# Intervals of units, tuned on the calibration benchmark

CLUSTER_WIDENING = 0.35
"""Short records cannot tell sharp clusters from a smooth prior, so a cluster gains this share of
the standard error of a unit in it."""
SMALL_FLEET_WIDENING = 0.85
"""The spread that a few single lifetimes can hide. Estimates gain by doubting a long upper tail,
but intervals must allow for one. It fades as the root of the number of failures, from about ten."""
IDLE_RATE, IDLE_FAILURES = 0.05, 3.0
"""Units below this share of the mean rate, with so few failures among them, may have no rate."""
CONFOUNDED_WIDENING = {"log": 0.45, "logit": 0.45, "identity": 0.9}
"""The spread that an estimated shape can hide where units seldom fail twice. A normal prior and a
normal sigma are wholly alike to single lifetimes."""
