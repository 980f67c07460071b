import os

import glueball

os.environ["MPLBACKEND"] = "agg"
glueball.restore_legacy_names()
