"""Plots that stay legible, and quick, from ten units to a million."""

from typing import Any, TypeAlias

Fitted: TypeAlias = Any
"""A fitted `CompoundFitter`, whose class this layer may not import."""
