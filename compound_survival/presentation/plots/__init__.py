"""Plots that stay legible, and quick, from ten units to a million."""
