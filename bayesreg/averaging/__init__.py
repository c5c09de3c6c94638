"""Bayesian model averaging over the subsets M of a regression's terms (Hoeting et al. 1999).

    p(β | y) = Σ p(β | M, y) p(M | y),     p(M | y) ∝ p(y | M) p(M)

the call     model (`bma`), candidates (its terms), space (the models M)
p(M)         model_priors
p(y | M)     bayes_factors, from the least squares in batched
p(M | y)     average, which enumeration computes and search/ estimates
p(β | y)     posterior, from components and spike_and_slab
the answers  results, questions, plots
"""
