"""Long simulations and timings. Run each from the repository's root, with ``python -m``."""
