"""Returns to education: the first unit of a Bayesian econometrics course, exactly."""

import bayesreg as br

wages = br.datasets.load("wages")

fit = br.bayes_ols("log(wage) ~ educ", wages)
print(fit.summary())
print(f"\nPr(a year of school pays under 6%) = {fit.prob('educ < 0.06'):.3f}\n")
print(fit.compare_ols().round(4).T)

print("\nDoes ability matter too? Say an IQ point pays 0 ± 1%, and nothing about the rest.\n")
with_iq = br.bayes_ols("log(wage) ~ educ + iq", wages, prior={"iq": (0, 0.01)})
print(with_iq.summary_frame().round(4), end="\n\n")
print(with_iq.bayes_factor("iq = 0"))
