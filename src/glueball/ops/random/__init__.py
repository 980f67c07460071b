"""Random samplers and their densities."""
