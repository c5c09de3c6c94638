"""How the rows bear on the parameters: one file for each model of the errors."""
