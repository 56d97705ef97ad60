"""The local-likelihood smoother of the product-limit estimator, with its delete-one refits."""

from compound_survival.product_limit.local.cells import Grid
from compound_survival.product_limit.local.fit import LocalFit

__all__ = ["Grid", "LocalFit"]
