"""The advice that `cluster=` gives."""

from advice import CLUSTER, case, ols

CASES = [
    case(
        "chooses its own covariance",
        lambda: ols(cluster="firm", cov_type="cluster"),
        lambda: ols(cluster="firm"),
        lambda: ols(**CLUSTER),
    ),
    case("For CR2, write", lambda: ols(cov_type="CR2"), lambda: ols(cluster="firm")),
    case(
        "Too few clusters carry these",
        lambda: ols("y ~ C(year)", cluster="g").f_test("C(year) = 0"),
        lambda: ols("y ~ x + z", cluster="firm").f_test("x, z").pvalue,
    ),
]
