"""Gogate's chapter 3: a ratio of kernel smoothers of the delete-one product-limit estimator."""

from compound_survival.methods.kernel_ratio.method import KernelRatio

__all__ = ["KernelRatio"]
