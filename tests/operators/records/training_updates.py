import numpy as np

from support.records import floats, positive, record

LR, WD, RESCALE, CLIP, MOMENTUM = 0.1, 0.05, 0.5, 0.6, 0.8
BASIC = {"lr": LR, "wd": WD, "rescale_grad": RESCALE, "clip_gradient": CLIP}
HEAVY = BASIC | {"momentum": MOMENTUM}
ANY, SQUARES = floats(3, 4), positive(3, 4)


def update(name, rule, *inputs, attrs, outputs=1, **options):
    """`rule(*inputs)` gives the outputs, and then {position: value} for the inputs that must change."""

    def check(results, before, after):
        changed = rule(*[x.astype("float64") for x in before])[-1]
        for position, (old, new) in enumerate(zip(before, after)):
            slack = 0 if position not in changed else 30 * np.finfo(old.dtype).resolution
            np.testing.assert_allclose(new, changed.get(position, old), rtol=slack, atol=slack)

    formula = (lambda *inputs: list(rule(*inputs)[:-1])) if outputs else None
    record(name, formula, *inputs, attrs=attrs, order=0, check=check, **options)


def clipped(g):
    return np.clip(g * RESCALE, -CLIP, CLIP)


def decayed(w, g):
    return np.clip(g * RESCALE + WD * w, -CLIP, CLIP)


def with_master(rule, place):
    """The rule's form that computes from the input at `place`, and stores its result there too."""

    def mixed(*inputs):
        weight, changed = rule(inputs[place], *inputs[1:place], *inputs[place + 1 :])
        return weight, changed | {place: weight}

    return mixed


def sgd(w, g):
    return (1 - LR * WD) * w - LR * clipped(g), {}


def sgd_mom(w, g, m):
    m = MOMENTUM * m - LR * WD * w - LR * clipped(g)
    return w + m, {2: m}


def nag(w, g, m):
    w = w + MOMENTUM**2 * m - (1 + MOMENTUM) * LR * (clipped(g) + WD * w)
    return w, {2: MOMENTUM * m - LR * (clipped(g) + WD * w)}


def signum(w, g, m):
    m = MOMENTUM * m - (1 - MOMENTUM) * (clipped(g) + WD * w)
    return (1 - LR * 0.3) * w + LR * np.sign(m), {2: m}


def moments(g, m, v):
    return 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2


def adam(w, g, m, v):
    m, v = moments(decayed(w, g), m, v)
    return w - LR * m / (v**0.5 + 1e-8), {2: m, 3: v}


def adamw(w, g, m, v, rescale):
    if not np.isfinite(rescale).all():
        return w, {}
    m, v = moments(clipped(g), m, v)
    return w - 0.7 * (LR * m / (v**0.5 + 1e-8) + WD * w), {2: m, 3: v}


def ftml(w, g, d, v, z):
    g = decayed(w, g)
    v = 0.999 * v + 0.001 * g**2
    new = (1 - 0.6**3) / LR * ((v / (1 - 0.999**3)) ** 0.5 + 1e-8)
    z = 0.6 * z + 0.4 * g - (new - 0.6 * d) * w
    return -z / new, {2: new, 3: v, 4: z}


def ftrl(w, g, z, n):
    g = clipped(g)
    z, n = z + g - ((n + g**2) ** 0.5 - n**0.5) * w / LR, n + g**2
    return -np.sign(z) * np.maximum(abs(z) - 0.5, 0) / ((1 + n**0.5) / LR + WD), {2: z, 3: n}


def rmsprop(w, g, n):
    n = 0.95 * n + 0.05 * decayed(w, g) ** 2
    return np.clip(w - LR * decayed(w, g) / (n + 1e-8) ** 0.5, -1, 1), {2: n}


def centered_rmsprop(w, g, n, mean, delta):
    g = decayed(w, g)
    n, mean = 0.95 * n + 0.05 * g**2, 0.95 * mean + 0.05 * g
    delta = 0.9 * delta - LR * g / (n - mean**2 + 1e-8) ** 0.5
    return w + delta, {2: n, 3: mean, 4: delta}


def adagrad(w, g, h):
    h = h + clipped(g) ** 2
    return w - LR * (clipped(g) / (h + 1e-7) ** 0.5 + WD * w), {2: h}


def group_adagrad(w, g, h):
    h = h + (clipped(g) ** 2).mean(1, keepdims=True)
    return w - LR * clipped(g) / (h + 1e-5) ** 0.5, {2: h}


def lamb_direction(w, g, m, v):
    m, v = moments(clipped(g), m, v)
    return m / (1 - 0.9**3) / ((v / (1 - 0.999**3)) ** 0.5 + 1e-6) + WD * w, {2: m, 3: v}


def lamb_descent(w, g, r1, r2):
    return w - LR * np.clip(r1, 1, 2) / r2 * g, {}


def lamb(w, g, m, v):
    direction, changed = lamb_direction(w, g, m, v)
    return lamb_descent(w, direction, np.linalg.norm(w), np.linalg.norm(direction))[0], changed


def without(attrs, *names):
    return {name: value for name, value in attrs.items() if name not in names}


def twice(rule, width, trailing=0, passed=0):
    """Two groups of `width` inputs. The rule also sees the first `passed` of the trailing ones."""

    def both(*inputs):
        rest = inputs[len(inputs) - trailing :][:passed]
        (first, changed), (second, more) = (rule(*inputs[start : start + width], *rest) for start in (0, width))
        return first, second, changed | {position + width: value for position, value in more.items()}

    return both


SCALE, NORM = np.array([RESCALE], "float32"), positive(1)
ADAMW = without(BASIC, "rescale_grad") | {"eta": 0.7}
BOUNDS = {"lower_bound": 1, "upper_bound": 2}
PHASE1 = without(BASIC, "lr") | {"t": 3}

for name, rule, states, attrs in [("sgd", sgd, 0, BASIC), ("sgd_mom", sgd_mom, 1, HEAVY), ("nag_mom", nag, 1, HEAVY)]:
    group = [ANY] * (2 + states)
    for prefix, form, inputs in [("", rule, group), ("mp_", with_master(rule, len(group)), [*group, ANY])]:
        update(f"{prefix}{name}_update", form, *inputs, attrs=attrs)
        if rule is not nag:
            shared = without(attrs, "lr", "wd") | {"num_weights": 2}
            rates = {"lrs": (LR, LR), "wds": (WD, WD)}
            update(f"multi_{prefix}{name}_update", twice(form, len(inputs)), *inputs * 2, attrs=shared | rates)
            arrays = [np.array(values) for values in rates.values()]
            update(f"preloaded_multi_{prefix}{name}_update", twice(form, len(inputs)), *inputs * 2, *arrays,
                   attrs=shared)  # fmt: skip

MOMENTS = [ANY, ANY, ANY, SQUARES]
for prefix, master in [("", []), ("mp_", [ANY])]:
    decaying, layered, descent = (with_master(rule, 4) if master else rule for rule in (adamw, lamb, lamb_descent))
    inputs = [*MOMENTS, *master]
    update(f"_{prefix}adamw_update", decaying, *inputs, SCALE, attrs=ADAMW)
    update(f"_multi_{prefix}adamw_update", twice(decaying, len(inputs), 1, 1), *inputs * 2, SCALE,
           attrs={"lrs": (LR, LR), "wds": (WD, WD), "etas": (0.7, 0.7), "clip_gradient": CLIP,
                  "num_weights": 2})  # fmt: skip
    update(f"_multi_{prefix}lamb_update", twice(layered, len(inputs)), *inputs * 2,
           attrs=without(BASIC, "lr", "wd") | BOUNDS | {"learning_rates": (LR, LR), "wds": (WD, WD),
                                                        "step_count": (3, 3), "num_tensors": 2})  # fmt: skip
    update(f"{prefix}lamb_update_phase2", descent, ANY, ANY, NORM, NORM, *master, attrs=BOUNDS | {"lr": LR})

update("_adamw_update", adamw, *MOMENTS, np.array([np.inf], "float32"), attrs=ADAMW)
update("lamb_update_phase1", lamb_direction, *MOMENTS, attrs=PHASE1)
update("mp_lamb_update_phase1", lambda w, g, m, v, full: lamb_direction(full, g, m, v), *MOMENTS, ANY, attrs=PHASE1)
update("signsgd_update", lambda w, g: ((1 - LR * WD) * w - LR * np.sign(g), {}), ANY, ANY, attrs=BASIC)
update("signum_update", signum, ANY, ANY, ANY, attrs=HEAVY | {"wd_lh": 0.3})
update("adam_update", adam, *MOMENTS, attrs=BASIC)
update("ftml_update", ftml, *MOMENTS, ANY, attrs=without(BASIC, "clip_gradient") | {"clip_grad": CLIP, "t": 3})
update("ftrl_update", ftrl, *MOMENTS, attrs=BASIC | {"lamda1": 0.5})
update("rmsprop_update", rmsprop, ANY, ANY, SQUARES, attrs=BASIC | {"clip_weights": 1})
update("rmspropalex_update", centered_rmsprop, ANY, ANY, SQUARES, floats(3, 4, low=-0.5, high=0.5), ANY, attrs=BASIC)
update("_sparse_adagrad_update", adagrad, ANY, ANY, SQUARES, attrs=BASIC)
update("_contrib_group_adagrad_update", group_adagrad, ANY, ANY, positive(3, 1), attrs=without(BASIC, "wd"))
update("reset_arrays", lambda a, b: ({0: 0 * a, 1: 0 * b},), ANY, floats(2), attrs={"num_arrays": 2}, outputs=0)

record("multi_sum_sq", lambda a, b: np.array([(a**2).sum(), (b**2).sum()]), ANY, floats(5), attrs={"num_arrays": 2},
       result_dtype="float32", order=0)  # fmt: skip
record("multi_lars", lambda lr, w, g, wd: np.where(g > 0, lr * 0.1 * w**0.5 / (0.5 * g**0.5 + wd * w**0.5 + 0.01), lr),
       positive(3), positive(3), np.array([4.0, 0, 1]), positive(3), dtypes=("float64",), order=0,
       attrs={"eta": 0.1, "eps": 0.01, "rescale_grad": 0.5})  # fmt: skip
for odd in (7e4, np.inf, -np.inf, np.nan):
    options = {"result_dtype": "float32", "order": 0}
    record("all_finite", lambda x: np.isfinite(x).all(), np.array([1, odd], "float32"), **options)
    record("multi_all_finite", lambda x, y: np.isfinite(y).all(), ANY, np.array([1, odd]), attrs={"num_arrays": 2},
           **options)  # fmt: skip
