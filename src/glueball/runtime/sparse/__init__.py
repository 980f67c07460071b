"""Sparse arrays, and the forms that operators take on them. Importing this package registers every form."""

from glueball.runtime.sparse import elementwise, products, reductions, selection, updates
