import os
import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parent.parent / "examples" / "train_digits.py"


def test_the_main_example_learns_and_survives_export(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "GLUEBALL_COMPILE"}
    printed = subprocess.check_output([sys.executable, EXAMPLE], cwd=tmp_path, env=environment, text=True)
    assert float(re.search(r"held-out images: ([\d.]+)%", printed)[1]) >= 97
    assert re.search(r"[\d.]+ ms imperative, [\d.]+ ms hybridized", printed)
    assert "360 of 360 predictions agree" in printed
