import numpy as np

from support.records import FLOATS, floats, record

PIXELS = (*FLOATS, "uint8")
SIDES = {"top": 1, "bot": 2, "left": 0, "right": 3}


def on_canvas(image):
    canvas = np.ones((6, 7, 1)) * [4, 5, 6]
    canvas[1:4, :4] = image
    return canvas


def one_image(name, formula, **attrs):
    record(name, formula, floats(3, 4, 3, low=1, high=250), attrs=attrs, dtypes=PIXELS, order=0, batched=())


one_image("_cvimresize", lambda x: x.repeat(2, 0).repeat(3, 1), w=12, h=6, interp=0)
one_image("_cvcopyMakeBorder", on_canvas, **SIDES, values=(4, 5, 6))
one_image("_cvcopyMakeBorder", lambda x: x[[0, 0, 1, 2, 2, 1]][:, [0, 1, 2, 3, 3, 2, 1]], **SIDES, type=2)
