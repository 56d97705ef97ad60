"""Simulated fleets with known parameters, the oracle rule, and regret."""

from compound_survival.simulation.fleets import simulate_counts, simulate_fleet
from compound_survival.simulation.scoring import modified_regret, oracle, regret

__all__ = ["modified_regret", "oracle", "regret", "simulate_counts", "simulate_fleet"]
