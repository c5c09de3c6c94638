"""Student t errors: the model, its density, and what the samplers need."""
