"""The files that MXNet users have: parameters and symbol JSON."""
