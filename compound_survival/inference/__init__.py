"""From a model and data to a posterior. Grids, classes, samplers and their tuning stay inside.

1. `terms` writes the rows as terms of a `likelihood`.
2. `laplace` fits everything that units share, under a one-component prior on θ.
3. `averaging` samples priors of several kinds, or `npmle` finds the likeliest of all.
4. `scenarios` draws the shared parameters, and `population` gives any units their posterior.
"""
