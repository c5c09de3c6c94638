"""Figures. Each function draws the numbers that it is given."""
