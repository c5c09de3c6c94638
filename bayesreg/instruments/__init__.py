"""Instrumental variables, with intervals that keep their coverage when the instruments are weak.

With controls W, k instruments Z net of W, and one endogenous regressor x:

    y = xβ + Wα + u               u ~ N(0, σ²)
    x = Zπ + Wκ + γu + e          e ~ N(0, τ²)
    flat β, α, κ, γ;   1/σ², 1/τ²;   π ~ N(0, gτ²(Z'Z)⁻¹);   p(g) = 1/(1 + g)

The prior of g reaches 0, where the instruments are irrelevant, so the fit never takes noise in the
first stage for strength. Everything but β and g integrates out in closed form.

    model           `bayes_iv`: its arguments, and the model that they make
    reduced_form    the triangular factor of [W Z x y], its checks, and 2SLS and LIML
    density         the posterior density of β: the formula
    sandwich        the covariance that the formula needs for robust and clustered errors
    quadrature      integrates it for one endogenous regressor; `sampler` draws for several
    posterior       the controls and σ² given β; `marginals` mixes them over β
                    `degrees_of_freedom` gives each control its own, under clustering
    likelihood      puts those together; `evidence` has the Bayes factors
    results         what users get back; `classical` has the statistics beside the posterior
"""
