"""Unmodified GluonCV, GluonNLP, GluonTS and d2l on Glueball, against the real MXNet. See harness.py."""
