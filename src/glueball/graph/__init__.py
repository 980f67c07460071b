"""The operator graph: what a Symbol is, and what saved models hold."""

from glueball.graph import control_flow, mkldnn, onednn  # they register operators
