# Fits nested.csv, and writes coxme.json. Run it here: Rscript coxme.R
# It is apart from fits.R because conda-forge builds coxme and lme4 for different versions of R.
library(coxme)
fit <- coxme(Surv(time, failed) ~ humidity + load + (1 | site) + (1 | batch), read.csv("nested.csv"))

# Each level has the SD of its log rate, and the groups' modes in the order of their numbers.
level <- function(name) list(sd = sqrt(unname(VarCorr(fit)[[name]])), modes = unname(ranef(fit)[[name]]))
values <- list(
  versions = sapply(c("base", "coxme"), function(p) format(packageVersion(p)), simplify = FALSE),
  coef = as.list(fixef(fit)),
  se = as.list(setNames(sqrt(diag(as.matrix(vcov(fit)))), names(fixef(fit)))),
  levels = sapply(c("site", "batch"), level, simplify = FALSE)
)
stopifnot(names(ranef(fit)$batch) == 1:75, names(ranef(fit)$site) == 1:15)
jsonlite::write_json(values, "coxme.json", auto_unbox = TRUE, digits = I(11), pretty = TRUE)
