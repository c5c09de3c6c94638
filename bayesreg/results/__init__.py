"""What a fit returns: `base.py` for any posterior, and `regression.py` for a linear model.

Their methods are short, and the other files do the work.
"""
