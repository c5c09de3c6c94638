"""From the text of a formula to the columns of a design matrix.

The words are patsy's. In `y ~ x + log(z):g`, `x` and `log(z):g` are terms, and `x`, `log(z)` and
`g` are factors. The steps run in this order: tokens, terms, binding, evaluation, levels, layout.
"""
