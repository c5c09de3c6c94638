"""Averaging over models: the triangular factor in, a posterior out.

what is weighed   space (the models allowed), g_prior (each one's Bayes factor)
every model       tree (the walk), enumeration (its totals)
a search          search (the moves), chains (their least squares), totals and evidence (the
                  estimates), exploration (warming up and stopping)
the posterior     average (what both methods give), components (the models that stand for
                  all), posterior, slabs (its marginals)
tools             batched (many small factorisations), sampling (unbiased subsets)
"""
