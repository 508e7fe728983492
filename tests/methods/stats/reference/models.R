# Simulates a study and writes what R's models make of it: `Rscript models.R lme4`, `Rscript models.R edgeR`.
set.seed(1)
sheet <- expand.grid(well = 1:2, visit = c("v0", "v1", "v2"), patient = sprintf("p%02d", 1:10))
sheet$group <- factor(ifelse(as.integer(sheet$patient) > 5, "b", "a"))
sheet$batch <- factor(sample(paste0("run", 1:5), nrow(sheet), TRUE))
sheet <- sheet[-sample(nrow(sheet), 9), -1]
n <- nrow(sheet)
noise <- function(by, sd) rnorm(nlevels(by), 0, sd)[by]
values <- round(sapply(c(0, 0.1, 0.3, 0.6, 1, 3), function(sd) {
  noise(sheet$patient, sd) + noise(sheet$batch, 0.2) + noise(sheet$patient:sheet$visit, 0.15) +
    0.3 * (sheet$group == "b") + 0.1 * as.integer(sheet$visit) + rnorm(n, 0, 0.3)
}), 4)
totals <- round(exp(runif(n, log(2000), log(30000))))
odds <- sweep(0.5 * cbind(values[, 1:5], values[, 1:3] * 2), 2, c(-2.5, -3, -3.5, -4, -5, -6, -7, -8.5), "+")
counts <- matrix(rbinom(length(odds), totals, plogis(odds)), n)
counts <- cbind(counts, ifelse(sheet$group == "a", 0, rpois(n, 8)))
counts <- cbind(counts, totals - rowSums(counts))
write.csv(cbind(sheet, value = values, count = counts), "models_input.csv", row.names = FALSE, quote = FALSE)

rows <- list()
keep <- function(model, design, contrast, feature, effect, statistic, p_value) {
  rows[[length(rows) + 1]] <<- data.frame(model, design, contrast, feature,
    effect = signif(effect, 8), statistic = signif(statistic, 8), p_value = signif(p_value, 8))
}
package <- commandArgs(TRUE)
if (package == "lme4") {
  library(lmerTest)
  terms <- c("(1 | patient)", "(1 | patient) + (1 | batch)", "(1 | patient/visit) + (1 | batch)")
  for (design in paste("~ group + visit +", terms)) for (at in 1:6) {
    fit <- lmer(paste("values[, at]", design), sheet, control = lmerControl("bobyqa"))
    t <- coef(summary(fit))["groupb", ]
    keep("mixed", design, "group b a", at, t[1], t[4], t[5])
    f <- anova(fit)["visit", ]
    keep("mixed", design, "visit any", at, NA, f[[5]], f[[6]])
  }
  sheet$sample <- factor(1:n)
  for (design in c("~ group", "~ patient + visit", paste("~ group + visit +", terms[1:2]))) for (at in 1:8) {
    fit <- glmer(paste("cbind(counts[, at], totals - counts[, at])", design, "+ (1 | sample)"), sheet, binomial,
      control = glmerControl("bobyqa", tolPwrss = 1e-9, optCtrl = list(maxfun = 1e5)))
    name <- if (grepl("group", design)) "groupb" else "visitv1"
    z <- fixef(fit)[name] / sqrt(suppressWarnings(vcov(fit, use.hessian = FALSE))[name, name])
    keep("binomialmixed", design, if (name == "groupb") "group b a" else "visit v1 v0", at, fixef(fit)[name], z, 2 * pnorm(-abs(z)))
  }
} else {
  library(edgeR)
  tests <- list(c("~ group", "group b a", "groupb"), c("~ batch + group", "group b a", "groupb"),
    c("~ patient + visit", "visit v1 v0", "visitv1"), c("~ group + visit", "visit any", "visitv1", "visitv2"))
  for (test in tests) {
    matrix <- model.matrix(as.formula(test[1]), sheet)
    found <- glmLRT(glmFit(estimateDisp(DGEList(t(counts)), matrix, trend.method = "none"), matrix), test[-(1:2)])$table
    keep("negativebinomial", test[1], test[2], 1:10, if (length(test) == 3) log(2) * found$logFC else NA, found$LR, found$PValue)
  }
}
write.csv(do.call(rbind, rows), paste0("models_", package, ".csv"), row.names = FALSE, quote = FALSE, na = "")
