# Simulates inspections.csv, and writes R's fits to inspections.json. Run it here with Rscript.
library(survival)
set.seed(2)

# Two Weibull modes, of shapes 0.8 and 2.5. Each item is inspected at three ages of its own, and a
# fifth of the failures are seen as they happen.
n <- 400
load <- round(runif(n, 0, 2), 2)
site <- sample(c("a", "b", "c"), n, TRUE)
early <- rweibull(n, 0.8, 12 * exp(-0.3 * load))
wear <- rweibull(n, 2.5, 5 * exp(-0.2 * load + c(a = 0, b = 0.2, c = -0.1)[site]))
life <- ceiling(100 * pmin(early, wear)) / 100
visits <- round(t(apply(matrix(runif(3 * n, 0.3, 2.2), n), 1, cumsum)), 1)
failed <- life <= visits[, 3]
lower <- apply(visits * (visits < life), 1, max)
upper <- ifelse(failed, apply(ifelse(visits >= life, visits, Inf), 1, min), NA)
seen <- failed & runif(n) < 0.2
lower[seen] <- upper[seen] <- life[seen]
time <- pmin(life, visits[, 3])
entry <- floor(100 * time * runif(n, 0, 0.6) * rbinom(n, 1, 0.5)) / 100
mode <- ifelse(failed, ifelse(early < wear, "early", "wear"), "")
rows <- data.frame(load, site, lower, upper, time, entry, mode, count = sample(1:3, n, TRUE))
write.csv(rows, "inspections.csv", row.names = FALSE, quote = FALSE, na = "")

regression <- function(dist) {
  fit <- survreg(Surv(ifelse(lower > 0, lower, NA), upper, type = "interval2") ~ load + site, rows,
    weights = count, dist = dist, control = survreg.control(rel.tolerance = 1e-12)
  )
  se <- as.list(sqrt(diag(vcov(fit))))
  list(coef = as.list(coef(fit)), se = se, scale = fit$scale, log_likelihood = fit$loglik[2])
}
incidence <- function(fit) {
  at <- summary(fit, times = 1:4)
  list(estimate = t(at$pstate[, -1]), se = t(at$std.err[, -1]))
}
state <- factor(mode, c("", "early", "wear"), c("running", "early", "wear"))
values <- list(
  versions = list(R = as.character(getRversion()), survival = as.character(packageVersion("survival"))),
  survreg = sapply(c("exponential", "weibull", "lognormal", "gaussian"), regression, simplify = FALSE),
  incidence = list(
    plain = incidence(survfit(Surv(time, state) ~ 1)),
    entry = incidence(survfit(Surv(entry, time, state) ~ 1, id = 1:n))
  )
)
jsonlite::write_json(values, "inspections.json", auto_unbox = TRUE, digits = 12)
