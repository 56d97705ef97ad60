"""What is assumed: a baseline, effects on the rate or the curve, and priors. No fitting."""
