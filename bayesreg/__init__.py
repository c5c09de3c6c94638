"""Bayesian regression for people who know statsmodels."""
