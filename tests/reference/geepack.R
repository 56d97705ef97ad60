# Regresses pseudo-values of lifetimes.csv, and writes geepack.json. Run it here: Rscript geepack.R
# The pseudo-values come from a refit of survfit without each row.
library(survival)
library(geepack)
rows <- read.csv("lifetimes.csv")
times <- c(1, 2, 3)

read_curve <- function(data, kind) {
  fit <- survfit(Surv(time, failed) ~ 1, data, weights = w)
  if (kind == "survival") return(summary(fit, times)$surv)
  sapply(times, function(t) summary(fit, rmean = t)$table[["rmean"]])
}

stacked <- function(data, kind) {
  total <- sum(data$w)
  full <- read_curve(data, kind)
  values <- sapply(seq_len(nrow(data)), function(j) {
    (total * full - (total - data$w[j]) * read_curve(data[-j, ], kind)) / data$w[j]
  })
  id <- rep(seq_len(nrow(data)), each = length(times))
  data.frame(data[id, ], id = id, at = times, y = as.vector(values))
}

regress <- function(long, link, at) {
  long <- long[long$at %in% at, ]
  if (link == "cloglog") long$y <- 1 - long$y
  x <- cbind(outer(long$at, at, "=="), model.matrix(~ load + site, long)[, -1])
  start <- c(make.link(link)$linkfun(tapply(long$y, long$at, mean)), 0, 0, 0)
  fit <- geese(y ~ x - 1, id = id, data = long, weights = w, mean.link = link, b = start,
               variance = "gaussian", control = geese.control(epsilon = 1e-12, maxit = 100))
  stopifnot(fit$error == 0)
  list(link = link, times = I(at), coef = unname(fit$beta), se = sqrt(diag(fit$vbeta)))
}

samples <- list(
  plain = transform(rows, w = 1),
  count = transform(rows[rep(seq_len(nrow(rows)), rows$count), ], w = 1),
  weight = transform(rows, w = weight)
)
links <- list(survival = c("identity", "log", "logit", "cloglog"), rmst = c("identity", "log"))
fits <- lapply(samples, function(data) sapply(names(links), function(kind) {
  long <- stacked(data, kind)
  c(list(regress(long, "identity", 2)), lapply(links[[kind]], regress, long = long, at = times))
}, simplify = FALSE))
versions <- sapply(c("base", "survival", "geepack"), function(p) format(packageVersion(p)), simplify = FALSE)
jsonlite::write_json(c(list(versions = versions), fits), "geepack.json", auto_unbox = TRUE, digits = I(11), pretty = TRUE)
