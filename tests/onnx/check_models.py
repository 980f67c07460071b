"""Exports real networks, and holds ONNX Runtime's outputs against the engine's at two batch sizes.

python tests/onnx/check_models.py zoo [NAME ...]
python tests/onnx/check_models.py gluoncv [NAME ...]     in the environment of `make test-downstream`, with onnx
python tests/onnx/check_models.py FOLDER [NAME ...]      saved graphs, with the `check` script that loads them
"""

import json
import runpy
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import mxnet as mx

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.onnx_runs import predict, run, session_of, worst_error  # noqa: E402

TOLERANCE = 1e-4  # of an output's largest magnitude
TIE = 1e-6
DETECTORS = {"ssd_300_vgg16_atrous_voc": 300, "ssd_512_resnet50_v1_voc": 512, "ssd_512_mobilenet1.0_voc": 512,
             "yolo3_darknet53_voc": 416, "yolo3_mobilenet1.0_voc": 416}  # fmt: skip


def exported(symbol, parameters, inputs, batch_axes):
    """A session, and whether its batch is free."""
    shapes = [x.shape for x in inputs.values()]
    free = [tuple("batch" if axis == at else n for axis, n in enumerate(s)) for s, at in zip(shapes, batch_axes)]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the graph admits only")
        path = mx.onnx.export_model(symbol, parameters, shapes, np.float32, f"{folder}/m.onnx", False, True, free)
        session = session_of(path)
    return session, all("batch" in one.shape for one in session.get_inputs())


def saved_graphs(root, names):
    loader = runpy.run_path(str(root / "check"))
    for folder in sorted(path.parent for path in root.glob("*/model-symbol.json")):
        if not names or folder.name in names:
            yield folder.name, lambda folder=folder: saved_graph_errors(folder, loader)


def saved_graph_errors(folder, loader):
    """The first error is against what MXNet 1.9.1 gave."""
    source = json.loads((folder / "source.json").read_text())
    with mx.util.np_shape(source.get("needs_np_shape", False)):
        symbol, values = loader["load_case"](folder, source)
        inputs = {name: values[name] for name in symbol.list_inputs() if name in source["inputs"]}
        parameters = {k: v for k, v in values.items() if k not in inputs and k not in source.get("labels", ())}
        axis = int(any(node["op"] == "RNN" for node in json.loads(symbol.tojson())["nodes"]))  # time comes first
        session, is_free = exported(symbol, parameters, inputs, [axis] * len(inputs))
        errors = [worst_error(run(session, *inputs.values()), list(np.load(folder / "expected.npz").values()))]
        if is_free:
            for name, x in inputs.items():
                shape = [extent + (at == axis) for at, extent in enumerate(x.shape)]
                inputs[name] = loader["draw_input"](f"other {name}", source["inputs"][name] | {"shape": shape})
            if axis:  # there is a label for each step, and nothing infers its shape
                parameters |= {name: np.zeros(shape, "float32") for name in source.get("labels", ())}
            errors.append(worst_error(run(session, *inputs.values()), predict(symbol, parameters | inputs)))
        return errors


def random_parameters(symbol, size, constants):
    """Weights that keep the activations in range, and statistics that are no identity."""
    generator = np.random.default_rng(0)
    arguments, _, states = symbol.infer_shape(data=(1, 3, size, size))
    for name, shape in zip(symbol.list_arguments() + symbol.list_auxiliary_states(), arguments + states):
        unit = generator.random(shape, "float32") * 2 - 1
        if name in constants:
            yield name, constants[name]
        elif name.endswith(("_var", "gamma")):
            yield name, (1 if name.endswith("_var") else 0.75) + 0.25 * unit
        elif name != "data":
            yield name, unit * (0.1 if len(shape) < 2 else float(np.sqrt(4 / np.prod(shape[1:]))))


def block_errors(block, size):
    constants = {k: v.value.asnumpy() for k, v in block.collect_params().items() if isinstance(v, mx.gluon.Constant)}
    outputs = block(mx.sym.var("data"))
    symbol = mx.sym.Group(list(outputs)) if isinstance(outputs, tuple) else outputs
    parameters = dict(random_parameters(symbol, size, constants))
    images = np.random.default_rng(1).random((2, 3, size, size), "float32") * 2 - 1
    session, is_free = exported(symbol, parameters, {"data": images[:1]}, [0])
    assert is_free, "the batch is not free"
    wanted = predict(symbol, parameters | {"data": images})
    pairs = [(run(session, images[:batch]), [x[:batch] for x in wanted]) for batch in (1, 2)]
    return [worst_error(ties_in_order(*pair) if len(wanted) == 3 else pair[0], pair[1]) for pair in pairs]


def ties_in_order(got, wanted):
    """Of (classes, scores, boxes). Detections whose scores differ only by rounding may come in either order."""
    got = [x.copy() for x in got]
    for image, (ours, theirs) in enumerate(zip(np.concatenate(wanted, 2), np.concatenate(got, 2))):
        is_tied = np.abs(ours[:, 1, None] - theirs[:, 1]) <= TIE
        _, order = linear_sum_assignment(np.where(is_tied, np.abs(ours[:, None] - theirs).max(2), 1e9))
        if moved := np.count_nonzero((order != np.arange(len(order))) & (ours[:, 1] > 0)):
            print(f"     ({moved} detections with tied scores trade places)")
        for x in got:
            x[image] = x[image, order]
    return got


def zoo(names):
    from mxnet.gluon.model_zoo import vision

    for name in names or vision._parts.MODELS:
        yield name, lambda name=name: block_errors(vision.get_model(name), 299 if "inception" in name else 224)


def detectors(names):
    import glueball

    glueball.restore_legacy_names()
    from gluoncv.model_zoo import get_model

    for name in names or DETECTORS:
        yield name, lambda name=name: block_errors(get_model(name, pretrained_base=False), DETECTORS[name])


def main(kind, *names):
    cases = {"zoo": zoo, "gluoncv": detectors}.get(kind, lambda names: saved_graphs(Path(kind), names))(names)
    verdicts = []
    for name, measure in cases:
        try:
            errors = measure()
            report = "  ".join(f"{error:.1e}" for error in errors) + ("" if errors[1:] else "  (fixed batch)")
        except Exception as error:
            errors, report = [np.inf], f"{type(error).__name__}: {str(error)[:400]}"
        verdicts.append(max(errors) <= TOLERANCE)
        print(f"{'ok  ' if verdicts[-1] else 'FAIL'} {name:28} {report}", flush=True)
    print(f"{sum(verdicts)} of {len(verdicts)} match to {TOLERANCE}")
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
