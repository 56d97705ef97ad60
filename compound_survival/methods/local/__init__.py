"""Gogate's chapter 3 by local likelihood: the self-tuning product-limit rule."""

from compound_survival.methods.local.rule import ProductLimit

__all__ = ["ProductLimit"]
