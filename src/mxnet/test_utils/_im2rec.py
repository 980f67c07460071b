"""`glueball im2rec` as a script, for tests that run the file which `get_im2rec_path` names."""

import runpy
import sys

if __name__ == "__main__":
    sys.argv.insert(1, "im2rec")
    runpy.run_module("glueball", run_name="__main__")
