import gzip
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[2] / "examples" / "lenet_mnist.py"


def test_the_lenet_example_learns_where_a_bar_is(tmp_path):
    labels, images = np.arange(400, dtype=np.uint8) % 4, np.random.randint(64, size=(400, 28, 28), dtype=np.uint8)
    images[np.arange(400), 3 + 7 * labels] = 255
    for name, header, values in (("images-idx3", 16, images), ("labels-idx1", 8, labels)):
        (tmp_path / f"t10k-{name}-ubyte.gz").write_bytes(gzip.compress(bytes(header) + values.tobytes()))
    printed = subprocess.check_output([sys.executable, EXAMPLE, tmp_path], text=True)
    assert float(re.search(r"accuracy on 80 held-out images: ([\d.]+)%", printed)[1]) >= 97
