# Regenerates the tests' reference values from R. Run it from this folder: Rscript reference.R
#
# It refits the cases of reference.json and conventions/conventions.json whose packages are
# installed, prints how far each has moved, and keeps the others. It then runs the scripts that
# write terms/likelihoods.json and inference/reference.json.
has <- function(package) requireNamespace(package, quietly = TRUE)
tight <- list(thresh = 1e-24, maxit = 1e7)

table_of <- function(package, item) {
  found <- new.env()
  data(list = item, package = package, envir = found)
  found[[item]]
}
rows_of <- function(rows) do.call(rbind, lapply(rows, unlist))
part_of <- function(parts, kinds) Find(function(part) part$kind %in% kinds, parts)
check <- function(r, tau) r * (tau - (r < 0))

# The problem of a case: its data, the L1 and ridge strengths, and any prior as whitened rows.
problem_of <- function(case) {
  frame <- table_of(case$data$package, case$data$item)
  X <- as.matrix(frame[unlist(case$data$x)])
  n <- nrow(X)
  if (case$data$zscore) X <- scale(X) * sqrt(n / (n - 1))
  w <- case$sample_weight
  w <- if (is.null(w)) rep(1, n) else if (is.character(w)) frame[[w]] else unlist(w)
  parts <- if (is.null(case$penalty$kind)) case$penalty else list(case$penalty)
  penalty <- part_of(parts, c("l1", "ridge", "elastic_net", "scad", "mcp"))
  alpha <- if (is.null(penalty)) 0 else penalty$alpha
  share <- if (identical(penalty$kind, "ridge")) 0 else c(penalty$l1_ratio, 1)[1]
  factors <- if (is.null(penalty$weights)) rep(1, ncol(X)) else unlist(penalty$weights)
  prior <- part_of(parts, "prior")
  if (!is.null(prior)) prior <- solve(t(chol(rows_of(prior$cov))), cbind(rows_of(prior$R), unlist(prior$r)))
  list(
    X = X, y = frame[[case$data$y]], w = w / sum(w), n = n, p = ncol(X), penalty = penalty, prior = prior,
    l1 = alpha * share * factors, ridge = alpha * (1 - share), loss = case$loss,
    constraints = case$constraints, has_intercept = case$fit_intercept, source = case$source
  )
}

# Each returns the intercepts and coefficients, with the mean loss or a scale.
squares <- function(P, coef) with(P, {
  intercept <- has_intercept * sum(w * (y - X %*% coef))
  belief <- if (is.null(prior)) 0 else sum((prior %*% c(coef, -1))^2) / (2 * n)
  list(intercept = intercept, coef = coef, loss = sum(w * (y - intercept - X %*% coef)^2) / 2 + belief)
})
stacked <- function(P) with(P, rbind(scale(cbind(X, y), scale = FALSE), prior))

by_glmnet <- function(P) with(P, {
  rows <- if (is.null(prior)) cbind(X, y) else stacked(P)
  weights <- if (is.null(prior)) w else rep(1 / nrow(rows), nrow(rows))
  centred <- has_intercept && is.null(prior)
  spread <- sqrt(sum(weights * (rows[, p + 1] - centred * sum(w * y))^2))
  lambda <- mean(l1) + ridge * spread
  fit <- glmnet::glmnet(
    rows[, 1:p], rows[, p + 1], weights = weights, alpha = mean(l1) / lambda, lambda = lambda * n / nrow(rows),
    penalty.factor = if (any(l1 > 0)) l1 else rep(1, p), standardize = FALSE, intercept = centred,
    lower.limits = if (length(constraints)) 0 else -Inf, control = tight
  )
  squares(P, as.vector(fit$beta))
})

by_quadprog <- function(P) with(P, {
  rows <- stacked(P)
  limit <- constraints[[1]]
  is_equal <- limit$kind == "equality"
  A <- if (is_equal) rows_of(limit$A) else rbind(diag(p), -diag(p))
  b <- if (is_equal) unlist(limit$b) else c(unlist(limit$lower), -unlist(limit$upper))
  products <- crossprod(rows) / n
  squares(P, quadprog::solve.QP(products[1:p, 1:p], products[1:p, p + 1], t(A), b, is_equal * nrow(A))$solution)
})

# The minimiser of sum(weights * check(y - Z b, taus)) + sum(l1 * |b|), as one median regression.
# A check loss is half the size plus a linear term, which one far row carries.
median_fit <- function(Z, y, weights, taus, l1) {
  tilt <- colSums(Z * weights * (2 * taus - 1))
  design <- rbind(Z * weights, diag(2 * l1, length(l1))[l1 > 0, , drop = FALSE], tilt)
  response <- c(y * weights, rep(0, sum(l1 > 0)), 1e3 * sum(weights * abs(y)))
  unname(suppressWarnings(quantreg::rq.fit(design / max(weights), response / max(weights), method = "br"))$coefficients)
}

by_quantreg <- function(P) with(P, {
  if (loss$kind == "rank") {
    pairs <- combn(n, 2)
    Z <- X[pairs[1, ], ] - X[pairs[2, ], ]
    gaps <- y[pairs[1, ]] - y[pairs[2, ]]
    coef <- median_fit(Z, gaps, rep(4 / n^2, length(gaps)), 0.5, l1)
    return(list(intercept = median(y - X %*% coef), coef = coef, loss = 2 * sum(abs(gaps - Z %*% coef)) / n^2))
  }
  taus <- if (loss$kind == "absolute") 0.5 else unlist(loss[[grep("^tau", names(loss))]])
  K <- length(taus)
  Z <- cbind(diag(K) %x% rep(1, n), rep(1, K) %x% X)
  weights <- rep(w, K) * (1 + (loss$kind == "absolute")) / K
  b <- median_fit(Z, rep(y, K), weights, rep(taus, each = n), c(rep(0, K), l1))
  list(intercept = b[1:K], coef = b[-(1:K)], loss = sum(weights * check(rep(y, K) - Z %*% b, rep(taus, each = n))))
})

by_search <- function(P) with(P, {
  set.seed(as.integer(sub(".*set.seed\\((\\d+)\\).*", "\\1", source)))
  if (loss$kind == "trimmed") {
    b <- if (any(l1 > 0)) {
      robustHD::sparseLTS(X, y, lambda = 2 * l1[1], mode = "lambda", alpha = 0.75, normalize = FALSE)$raw.coefficients
    } else {
      robustbase::ltsReg(X, y)$raw.coefficients
    }
    squares <- sort((y - cbind(1, X) %*% b)^2)
    return(list(intercept = unname(b[1]), coef = unname(b[-1]), loss = mean(squares[1:loss$h]) / 2))
  }
  fit <- robustbase::lmrob(y ~ X)
  if (loss$kind == "s") fit <- fit$init.S
  list(intercept = unname(fit$coefficients[1]), coef = unname(fit$coefficients[-1]), scale = fit$scale)
})

peers <- list(
  glmnet = by_glmnet, quadprog = by_quadprog, quantreg = by_quantreg,
  robustbase = by_search, robustHD = by_search,
  stats = function(P) squares(P, unname(lm.fit(stacked(P)[, 1:P$p], stacked(P)[, P$p + 1])$coefficients))
)

refit_case <- function(case) {
  package <- sub(" .*", "", case$source)
  if (!(package %in% names(peers) && has(package))) return(NULL)
  P <- problem_of(case)
  found <- peers[[package]](P)
  if (!is.null(found$loss)) found$objective <- found$loss + sum(P$l1 * abs(found$coef) + P$ridge * found$coef^2 / 2)
  found$loss <- NULL
  c(found, source = sub(" [^:]*:", paste0(" ", packageDescription(package)$Version, ":"), case$source))
}

refit_convention <- function(run) {
  if (!has(sub("robusthd", "robustHD", run$peer))) return(NULL)
  X <- as.matrix(swiss[-1])
  y <- swiss$Fertility
  given <- lapply(run$arguments, unlist)
  if (run$peer == "glmnet") {
    return(list(coef = as.vector(coef(do.call(glmnet::glmnet, c(list(X, y, control = tight), given))))))
  }
  if (run$peer == "robusthd") {
    set.seed(1)
    given <- modifyList(list(intercept = TRUE), given)
    fit <- do.call(robustHD::sparseLTS, c(list(X, y, mode = "lambda"), given[names(given) != "wt"]))
    # The rows that count are the best subset for the raw fit, and raw.wt for the reweighted one.
    is_raw <- is.null(given$wt) || sum(given$wt) == fit$quan
    if (length(given$wt)) run$arguments$wt <- if (is_raw) tabulate(fit$best, length(y)) else fit$raw.wt
    coef <- if (is_raw) fit$raw.coefficients else fit$coefficients
    return(list(arguments = run$arguments, coef = c(if (!given$intercept) 0, unname(coef))))
  }
  has_intercept <- !identical(given$intercept, FALSE)
  given$intercept <- NULL
  if (length(given$lambda) > 1) given$lambda <- c(0, given$lambda)
  if (length(given$lambda)) given$method <- "lasso"
  fit <- suppressWarnings(do.call(quantreg::rq, c(list(if (has_intercept) y ~ X else y ~ X - 1), given)))
  list(coef = c(if (!has_intercept) 0, unname(coef(fit))))
}

regenerate <- function(file, refit) {
  lines <- sapply(jsonlite::read_json(file), function(case) {
    found <- refit(case)
    moved <- if (is.null(found)) "kept" else sprintf("%.0e", max(abs(found$coef - unlist(case$coef))) / max(abs(found$coef)))
    cat(c(case$id, case$peer), moved, "\n")
    case[names(found)] <- found
    jsonlite::toJSON(case, digits = I(17), auto_unbox = TRUE, null = "null")
  })
  writeLines(c("[", paste(lines, collapse = ",\n"), "]"), file)
}

regenerate("reference.json", refit_case)
regenerate("conventions/conventions.json", refit_convention)
for (script in c("terms/likelihoods.R", "inference/reference.R")) source(script, new.env(), chdir = TRUE)
