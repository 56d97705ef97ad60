# Prints the values of test_ties.py.
library(survival)
start <- c(0, 0, 0.1 * 3, 0.3, 0.7 - 0.2, 0, 0.1, 0, 0.2)
stop <- c(0.3, 0.1 + 0.2, 0.5, 0.9, 1.2, 0.7 - 0.2, 0.9 + 1e-9, 0.9 + 1e-6, 1.2)
failed <- c(0, 1, 1, 0, 1, 0, 1, 1, 0)
ages <- c(0.4, 0.6, 0.9000005, 1)
print(summary(survfit(Surv(stop, failed) ~ 1), ages)$surv, digits = 12)
print(summary(survfit(Surv(start, stop, failed) ~ 1), ages)$surv, digits = 12)
