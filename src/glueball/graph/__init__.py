"""The operator graph: what a Symbol is, and what saved models hold."""
