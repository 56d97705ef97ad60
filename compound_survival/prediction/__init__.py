"""Answers from a posterior: fleet curves, remaining life, forecasts, flags and comparisons."""
