"""The delete-one product-limit estimator, kernels and smoothers."""

from compound_survival.product_limit.fitter import DeleteOneKaplanMeierFitter, kaplan_meier
from compound_survival.product_limit.kernels import Kernel

__all__ = ["DeleteOneKaplanMeierFitter", "Kernel", "kaplan_meier"]
