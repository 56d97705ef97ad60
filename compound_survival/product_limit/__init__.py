"""The delete-one product-limit estimator, kernels and smoothers."""

from compound_survival.product_limit.fitter import DeleteOneKaplanMeierFitter, kaplan_meier

__all__ = ["DeleteOneKaplanMeierFitter", "kaplan_meier"]
