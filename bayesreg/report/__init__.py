"""Tables, figures and ArviZ's tree. Nothing here computes a posterior."""
