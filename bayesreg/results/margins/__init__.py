"""Average marginal effects.

request   the arguments of `margins`, checked
averages  the pass over the rows that averages each effect
effects   the result, with its table, probabilities and plot
"""
