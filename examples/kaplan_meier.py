"""Set the fit beside Kaplan-Meier, and let held-out data choose among families and methods.

The data are McGilchrist and Aisbett's (1991) days to infection, two for each of 38 dialysis
patients, from surpyval.
"""

from matplotlib import pyplot as plt
from surpyval.datasets import load_kidney

from compound_survival import CompoundFitter

kidney = load_kidney()
fit = CompoundFitter().fit("time", "status", data=kidney, unit="id", formula="C(sex)")

print(fit.compare_km())
print("\nTwo lifetimes make a poor curve for one patient. The compound curve borrows the rest:")
print(fit.compare_units([30, 200], units=[1, 21]))
print(fit.coefficients_[["exp(coef)", "p"]])
print(fit.compare_families(["exponential", "weibull", "lognormal"]))
print(fit.compare_methods(["auto", "gamma", "pooled"]))

fit.plot_survival_function()
plt.savefig("kaplan_meier.png")
