"""How compile time grows with the graph: from `hybridize()` to the first result, with no kernel cache on disk."""

import os
import random
import statistics
import subprocess
import sys
import time

import mxnet as mx

SIZES = (10_000, 100_000)
ROUNDS = 3


class Unrolled(mx.gluon.HybridBlock):
    """Ten operators a step, with a reduction, a product and a skip from far back, as unrolled networks have."""

    def __init__(self, nodes):
        super().__init__()
        self.steps = nodes // 10

    def hybrid_forward(self, F, x):
        draw, states = random.Random(0), [x]
        for _ in range(self.steps):
            state = states[-1]
            gate = F.sigmoid(state * 0.5 + draw.choice(states[-50:]))
            centered = F.broadcast_sub(gate, F.mean(gate, axis=1, keepdims=True))
            states.append(F.tanh(F.dot(centered, x) + state) * gate * 0.9)
        return states[-1]


def seconds_to_first_result(nodes):
    net, x = Unrolled(nodes), mx.nd.ones((16, 16))
    start = time.perf_counter()
    net.hybridize()
    net(x).wait_to_read()
    return time.perf_counter() - start


def in_own_process(nodes):
    environment = os.environ | {"GLUEBALL_CACHE": "off", "GLUEBALL_COMPILE": "always"}
    return float(subprocess.check_output([sys.executable, __file__, str(nodes)], env=environment))


if __name__ == "__main__" and len(sys.argv) > 1:
    print(seconds_to_first_result(int(sys.argv[1])))
elif __name__ == "__main__":
    small, large = map(statistics.median, zip(*[[in_own_process(size) for size in SIZES] for _ in range(ROUNDS)]))
    print(
        f"Compiling {SIZES[0]:,} nodes takes {small:.1f} s, and {SIZES[1]:,} take {large:.1f} s: {large / small:.1f}×"
    )
