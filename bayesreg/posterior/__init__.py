"""Joint distributions of the parameters behind one protocol, and their scalar marginals."""
