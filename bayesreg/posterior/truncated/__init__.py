"""Posteriors truncated to linear inequalities, and the probability of those inequalities.

`inequalities` is the way in. One inequality is exact (`student`); several are sampled (`region`).
"""
