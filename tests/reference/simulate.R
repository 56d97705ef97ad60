# Simulates the tables beside this file. Run it here: Rscript simulate.R
set.seed(1)
save <- function(table, name) write.csv(table, name, row.names = FALSE, quote = FALSE)
weibull <- function(rate, shape) (rexp(length(rate)) / rate)^(1 / shape)
censor <- function(life, end) data.frame(time = pmin(life, end), failed = as.integer(life <= end))
cents <- function(age) ceiling(100 * age) / 100

# 40 batches with a gamma frailty of variance 0.5, and Weibull lives of shape 1.5.
n <- 400
batch <- rep(1:40, each = 10)
load <- round(runif(n, 0, 2), 2)
site <- sample(c("a", "b", "c"), n, TRUE)
rate <- 0.1 * rgamma(40, 2, 2)[batch] * exp(0.5 * load + c(a = 0, b = 0.4, c = -0.3)[site])
rows <- censor(cents(weibull(rate, 1.5)), cents(runif(n, 1, 7)))
entry <- floor(100 * rows$time * runif(n, 0, 0.6) * rbinom(n, 1, 0.5)) / 100
count <- sample(1:4, n, TRUE)
weight <- round(runif(n, 0.5, 3), 2)
save(data.frame(batch, load, site, rows, entry, count, weight), "lifetimes.csv")

# Totals of 160 machines in 16 sites. The log rate has the SD 0.6 between sites and 0.4 between
# machines. In `crossed`, it also has the SD 0.5 between 10 suppliers.
n <- 160
site <- rep(1:16, each = 10)
supplier <- sample(rep(1:10, 16))
humidity <- round(rnorm(16), 2)[site]
load <- round(runif(n, 0, 2), 2)
exposure <- round(runif(n, 2, 20), 1)
mean <- exposure * exp(-1 + 0.3 * humidity + 0.5 * load + rnorm(16, 0, 0.6)[site] + rnorm(n, 0, 0.4))
nested <- rpois(n, mean)
crossed <- rpois(n, mean * exp(rnorm(10, 0, 0.5)[supplier]))
save(data.frame(machine = 1:n, site, supplier, humidity, load, exposure, nested, crossed), "totals.csv")

# Weibull lives of shape 1.5 in 75 batches in 15 sites. The log rate has the SD 0.6 between sites
# and 0.4 between batches.
n <- 900
batch <- rep(1:75, each = 12)
site <- (batch - 1) %/% 5 + 1
humidity <- round(rnorm(15), 2)[site]
load <- round(runif(n, 0, 2), 2)
rate <- 0.1 * exp(0.3 * humidity + 0.5 * load + rnorm(15, 0, 0.6)[site] + rnorm(75, 0, 0.4)[batch])
rows <- censor(signif(weibull(rate, 1.5), 6), signif(runif(n, 1, 7), 6))
save(data.frame(site, batch, humidity, load, rows), "nested.csv")

# Weibull lives of shape 1.3 and scale 6 months at no load. Ages at failure are rounded in each of
# three ways. Observation ends at a whole month, so a running item's age is exact.
n <- 400
load <- round(runif(n, 0, 2), 2)
rows <- censor(6 * weibull(exp(0.5 * load), 1.3), sample(3:12, n, TRUE))
ages <- data.frame(up = ceiling(rows$time), down = floor(rows$time), nearest = round(rows$time))
save(data.frame(load, failed = rows$failed, ages), "months.csv")
