"""Fitted priors, their solvers and their posteriors.

A `Model` holds what units share: shapes and covariate effects. Given those, a `Likelihood` is a
curve in θ for each class of similar units, tabulated on a `Grid`. A solver turns the curves into
one prior or many, and a `Posterior` combines the two.
"""
