"""The files that MXNet users have: parameters and symbol JSON."""

from glueball.formats import embedded_graph  # registers its operator
