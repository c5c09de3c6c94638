"""Average marginal effects.

request    the arguments of `margins`, checked
responses  the expected response, where it is not linear
averages   the pass over the rows that averages each effect
simulated  the sums in that pass, at each draw, for a response that is not linear
sums       those sums over given rows, with a polynomial in place of a costly response
delta      the delta method, for a sandwich posterior
effects    the result, with its table, probabilities and plot
"""
