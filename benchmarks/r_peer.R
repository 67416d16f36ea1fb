# Arguments: a package, a file of float64 columns, their names, the factors' names, a call that
# fits `d`, an expression of `fit`, and the seconds past which the call is not repeated.
given <- commandArgs(trailingOnly = TRUE)
if (!suppressMessages(require(given[1], character.only = TRUE))) quit(status = 3)
columns <- strsplit(given[3], ",")[[1]]
cells <- readBin(given[2], "double", file.size(given[2]) / 8)
d <- setNames(as.data.frame(matrix(cells, ncol = length(columns))), columns)
for (name in strsplit(given[4], ",")[[1]]) d[[name]] <- factor(as.integer(d[[name]]))

best <- Inf
for (run in 1:6) {
  start <- Sys.time()
  fit <- eval(str2lang(given[5]))
  best <- min(best, as.numeric(Sys.time() - start, units = "secs"))
  if (best > as.numeric(given[7]) || (run == 4 && best > 0.02)) break
}
cat(sprintf("%.17g", c(best, eval(str2lang(given[6])))))
