"""Inputs of test records that need a structure, yet follow the tested dtype."""

import numpy as np

from support.records import Varying


class Given(Varying):
    """These values, in each tested dtype."""

    def __init__(self, values):
        self.values = np.asarray(values)
        super().__init__(self.values.shape, 0, 0)

    def draw(self, generator, dtype):
        return self.values.astype(dtype)
