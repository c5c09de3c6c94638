"""Linear algebra: triangular factors, least squares, the sufficient statistic, affine maps."""
