"""Time every feature beside its peers. Run ``python -m benchmarks.speed --help``."""
