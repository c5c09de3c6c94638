"""Labels on top of a posterior: the results object, predictions and comparisons."""
