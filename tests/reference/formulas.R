# Writes formulas.csv: R's rank and residual sum of squares for each formula in it.
# The table is that of test_formula.py. Run from this folder: Rscript formulas.R
library(splines)
i <- 1:240
d <- data.frame(
  y = sin(i^2), a = 3 + 2 * sin(i), b = cos(1.7 * i), k = i %% 5,
  g = c("p", "q", "r")[i %% 3 + 1], h = c("u", "v")[i %/% 7 %% 2 + 1], flag = i %% 11 < 4
)
formula <- read.csv("formulas.csv")$formula
fits <- lapply(formula, function(text) lm(as.formula(text), d))
rank <- sapply(fits, function(fit) fit$rank)
squares <- sapply(fits, deviance)
write.csv(data.frame(formula, rank, squares), "formulas.csv", row.names = FALSE)
