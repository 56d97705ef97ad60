# Fits the simulated tables beside this file, and writes fits.json. Run it here: Rscript fits.R
packages <- c("survival", "MASS", "mixsqp", "lme4")
for (name in packages) library(name, character.only = TRUE)
lifetimes <- read.csv("lifetimes.csv")
totals <- read.csv("totals.csv")
months <- read.csv("months.csv")
errors <- function(fit) as.list(sqrt(diag(as.matrix(vcov(fit)))))

kaplan_meier <- function(fit) {
  at <- fit$n.event > 0
  list(
    time = fit$time[at], survival = fit$surv[at], cumulative_hazard = fit$cumhaz[at],
    lower = fit$lower[at], upper = fit$upper[at],
    percentiles = unname(quantile(fit, c(0.25, 0.5), conf.int = FALSE))
  )
}
curve <- function(formula, ...) kaplan_meier(survfit(formula, conf.type = "log-log", ...))
plain <- Surv(lifetimes$time, lifetimes$failed) ~ 1

# survreg's coefficients are of log time: a hazard's are minus these over `scale`.
regression <- function(formula, data, dist) {
  fit <- survreg(formula, data, dist = dist, control = survreg.control(rel.tolerance = 1e-12))
  list(coef = as.list(coef(fit)), se = errors(fit), scale = fit$scale, log_likelihood = fit$loglik[2])
}
each_family <- function(formula, data) {
  sapply(c("exponential", "weibull", "lognormal"), regression,
    formula = formula, data = data, simplify = FALSE
  )
}

# The hazard is frailty * rate * shape * t^(shape - 1) * exp(x b), and the frailty is a gamma of
# mean 1, which integrates out in closed form.
gamma_frailty <- function(terms, weibull) {
  x <- model.matrix(terms, lifetimes)
  time <- lifetimes$time
  failed <- lifetimes$failed
  events <- tapply(failed, lifetimes$batch, sum)
  parts <- function(p) {
    shape <- if (weibull) exp(p[ncol(x) + 2]) else 1
    eta <- drop(x %*% p[1:ncol(x)])
    k <- exp(-p[ncol(x) + 1])
    hazard <- tapply(exp(eta) * time^shape, lifetimes$batch, sum)
    mixed <- lgamma(k + events) - lgamma(k) + k * log(k) - (k + events) * log(k + hazard)
    list(
      log_likelihood = sum(failed * (eta + log(shape) + (shape - 1) * log(time))) + sum(mixed),
      shape = shape, variance = 1 / k, frailty = as.vector((k + events) / (k + hazard))
    )
  }
  loss <- function(p) -parts(p)$log_likelihood
  start <- rep(0, ncol(x) + 1 + weibull)
  best <- optim(start, loss, method = "BFGS", hessian = TRUE, control = list(reltol = 1e-15, maxit = 1000))
  stopifnot(best$convergence == 0)
  named <- function(values) as.list(setNames(values[1:ncol(x)], colnames(x)))
  c(parts(best$par), list(coef = named(best$par), se = named(sqrt(diag(solve(best$hessian))))))
}

cox_frailty <- function() {
  fit <- coxph(Surv(time, failed) ~ load + site + frailty(batch), lifetimes)
  list(coef = as.list(coef(fit)), variance = fit$history[[1]]$theta, log_frailty = fit$frail)
}

negative_binomial <- function(formula) {
  fit <- glm.nb(formula, totals, control = glm.control(1e-12, 100))
  list(coef = as.list(coef(fit)), variance = 1 / fit$theta, log_likelihood = fit$twologlik / 2)
}

npmle <- function() {
  grid <- exp(seq(log(0.02), log(8), length.out = 60))
  likelihood <- dpois(totals$nested, outer(totals$exposure, grid))
  fit <- mixsqp(likelihood, control = list(tol.svd = 0, eps = 1e-12, verbose = FALSE))
  stopifnot(fit$status == "converged to optimal solution")
  marginal <- drop(likelihood %*% fit$x)
  list(
    grid = grid, log_likelihood = sum(log(marginal)),
    posterior_mean = drop(likelihood %*% (fit$x * grid)) / marginal
  )
}

# Laplace fits. Each level has the SD of its log rate, with 95% profile limits, and the groups'
# conditional modes and SDs in the order of their numbers.
poisson_levels <- function(formula) {
  fit <- glmer(formula, totals, poisson, control = glmerControl("bobyqa"))
  stopifnot(is.null(fit@optinfo$conv$lme4$messages))
  modes <- ranef(fit)
  fixed <- list(coef = as.list(fixef(fit)), se = errors(fit), log_likelihood = as.numeric(logLik(fit)))
  # Last, since profiling overwrites the fit's modes.
  limits <- confint(fit, "theta_", quiet = TRUE)
  levels <- lapply(seq_along(modes), function(k) {
    list(
      sd = sqrt(VarCorr(fit)[[k]][1]), lower = limits[k, 1], upper = limits[k, 2],
      modes = modes[[k]][, 1], mode_sd = sqrt(as.vector(attr(modes[[k]], "postVar")))
    )
  })
  append(fixed, list(levels = setNames(levels, names(modes))), after = 2)
}

# A failure at the whole age a lies between a - below and a - below + 1.
rounded <- function(age, below) {
  low <- ifelse(months$failed == 1, age - below, age)
  months$life <- Surv(ifelse(low > 0, low, NA), ifelse(months$failed == 1, low + 1, NA), type = "interval2")
  list(plain = each_family(life ~ 1, months), load = each_family(life ~ load, months))
}

fits <- list(
  versions = sapply(c("base", packages), function(p) format(packageVersion(p)), simplify = FALSE),
  survfit = list(
    plain = curve(plain),
    entry = curve(Surv(entry, time, failed) ~ 1, data = lifetimes),
    count = kaplan_meier(survfit(plain, weights = lifetimes$count, conf.type = "log-log", robust = FALSE)),
    weight = kaplan_meier(survfit(plain, weights = lifetimes$weight, conf.type = "log-log", robust = TRUE))
  ),
  survreg = each_family(Surv(time, failed) ~ load + site, lifetimes),
  gamma_frailty = list(
    exponential = list(plain = gamma_frailty(~1, FALSE), covariates = gamma_frailty(~ load + site, FALSE)),
    weibull = list(plain = gamma_frailty(~1, TRUE), covariates = gamma_frailty(~ load + site, TRUE))
  ),
  coxph = cox_frailty(),
  glm.nb = negative_binomial(nested ~ humidity + load + offset(log(exposure))),
  mixsqp = npmle(),
  glmer = list(
    nested = poisson_levels(nested ~ humidity + load + offset(log(exposure)) + (1 | site) + (1 | machine)),
    crossed = poisson_levels(
      crossed ~ humidity + load + offset(log(exposure)) + (1 | site) + (1 | supplier) + (1 | machine)
    )
  ),
  rounded = list(up = rounded(months$up, 1), down = rounded(months$down, 0), nearest = rounded(months$nearest, 0.5))
)
jsonlite::write_json(fits, "fits.json", auto_unbox = TRUE, digits = I(11), na = "null", pretty = TRUE)
