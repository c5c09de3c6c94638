"""Errors that are normal with covariance σ²Ω(θ): each is a way to whiten the rows."""
