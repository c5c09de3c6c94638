"""From the text of a formula to its terms, their values and their columns."""
