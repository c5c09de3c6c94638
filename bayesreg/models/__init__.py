"""Models join a design, a prior and a likelihood, and fit them."""
