"""The switch between MXNet 1.9.1's behaviour and 2.0's, where the two conflict. docs/gluon.md lists the conflicts.

It is read once: classes, registries and parameters that were made under one setting would not fit the other.
"""

import os

_CHOICE = os.environ.get("MXNET_API") or "1"
if _CHOICE not in ("1", "2"):
    raise ValueError(f"MXNET_API must be 1 (for MXNet 1.9.1, the default) or 2 (for MXNet 2.0), not {_CHOICE!r}")

API_2 = _CHOICE == "2"
VERSION = "2.0.0" if API_2 else "1.9.1"  # libraries check it: GluonCV refuses 2.x
