"""Dtypes, extents, primitives and their differentiation: the narrow waist of the engine."""
