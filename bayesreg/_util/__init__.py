"""Small services for every layer: checks, tolerances, text, progress bars and threads."""
