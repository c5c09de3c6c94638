"""Binary, count, censored and ordered responses: one file for each family, and what they share."""
