"""Joint distributions of the parameters, which inference produces and results question.

`base` has the interface. `mixture` is exact and belongs to the normal linear model; `draws` and
`embedded` serve any model; `truncated` imposes inequalities.
"""
