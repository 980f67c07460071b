"""Callbacks, the monitor, summaries and drawings."""

import itertools
import logging

import pytest

import mxnet as mx
from mxnet import nd, sym
from mxnet.model import BatchEndParam
from support.module_scenarios import classifier, examples, train


def test_the_speedometer_reports_each_stretch_of_batches(caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(mx.callback.time, "perf_counter", itertools.count().__next__)
    speedometer, metric = mx.callback.Speedometer(8, frequent=2), mx.metric.Loss()
    for epoch, batch in [(0, 0), (0, 1), (0, 2), (0, 3), (0, 4), (1, 0)]:
        metric.update(None, [nd.array([batch])])
        speedometer(BatchEndParam(epoch, batch, metric, None))
    assert caplog.messages == [
        "Epoch[0] Batch [0-2]\tSpeed: 8.00 samples/sec\tloss=1.000000",
        "Epoch[0] Batch [2-4]\tSpeed: 8.00 samples/sec\tloss=3.500000",
    ]


def test_the_other_logging_callbacks(caplog):
    caplog.set_level(logging.INFO)
    metric = mx.metric.Loss()
    metric.update(None, [nd.array([2])])
    for callback in (
        mx.callback.ProgressBar(8, length=4),
        mx.callback.LogValidationMetricsCallback(),
        mx.callback.log_train_metric(4),
        mx.callback.log_train_metric(3, auto_reset=True),
    ):
        callback(BatchEndParam(1, 6, metric, None))
    assert caplog.messages == [
        "[===-] 75%\r",
        "Epoch[1] Validation-loss=2.000000",
        "Iter[1] Batch[6] Train-loss=2.000000",
    ]
    assert metric.num_inst == 0


def test_checkpoints_are_numbered_by_the_epochs_done(tmp_path):
    train(mx.mod.Module(classifier()), None, 0, 5, epoch_end_callback=mx.callback.do_checkpoint(tmp_path / "m", 2))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m-0002.params", "m-0004.params", "m-symbol.json"]


def test_a_monitor_sees_outputs_gradients_and_arguments_at_any_shape():
    module = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=1, no_bias=True, name="fc"), label_names=None)
    module.bind([("data", (1, 1))])
    module.init_params(mx.init.Constant(3))
    monitor, seen = mx.mon.Monitor(2, stat_func=nd.sum), []
    module.install_monitor(monitor)
    for size in (1, 1, 2):
        monitor.tic()
        module.forward_backward(mx.io.DataBatch([nd.full((size, 1), 2)]))
        seen.append([(step, name, float(text)) for step, name, text in monitor.toc()])
    names = ["fc_output", "fc_backward_output0", "fc_backward_output1", "data", "fc_weight"]
    assert seen == [list(zip([1] * 5, names, [6, 3, 2, 2, 3])), [], list(zip([3] * 5, names, [12, 6, 4, 4, 3]))]


def test_watching_does_not_change_training():
    plain, watched = (mx.mod.Module(classifier(normalized=True)) for _ in range(2))
    expected = train(plain, None, 0, 1)
    assert train(watched, None, 0, 1, monitor=mx.mon.Monitor(1), eval_data=examples()) == pytest.approx(
        expected, abs=1e-5
    )


def test_a_summary_counts_each_weight_once(capsys):
    weight = sym.var("tied")
    first = sym.FullyConnected(sym.var("data"), weight, num_hidden=6, name="first")
    second = sym.FullyConnected(sym.BatchNorm(first, name="norm"), weight, num_hidden=6, name="second")
    graph = sym.SoftmaxOutput(sym.elemwise_add(first, second, name="both"), name="loss")
    mx.viz.print_summary(graph, {"data": (5, 2, 3)})
    assert [line.split() for line in capsys.readouterr().out.splitlines() if line[0] not in "_="][1:] == [
        ["data(null)", "2x3", "0"],
        ["first(FullyConnected)", "6", "42", "data"],
        ["norm(BatchNorm)", "6", "12", "first"],
        ["second(FullyConnected)", "6", "6", "norm"],
        ["both(elemwise_add)", "6", "0", "first"],
        ["second"],
        ["loss(SoftmaxOutput)", "6", "0", "both"],
        ["Total", "params:", "60"],
    ]


def test_a_summary_does_not_guess(capsys):
    mx.viz.print_summary(classifier())
    assert "?" in capsys.readouterr().out.split("Total params:")[1]
    with pytest.raises(ValueError, match="shapes of data, hidden_weight"):
        mx.viz.print_summary(classifier(), {"image": (1, 4)})


def test_a_drawing_shows_layers_and_what_flows_between_them():
    source = mx.viz.plot_network(classifier(), shape={"data": (5, 4)}, dtype={"data": "float16"}).source
    assert r'label="hidden\nFullyConnected\n3 units"' in source and 'node0 -> node1 [label="4 float16"]' in source
    assert "hidden_weight" not in source
    assert 'label="3x4"' in mx.viz.plot_network(classifier(), shape={"data": (5, 4)}, hide_weights=False).source


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("<b>x</b>", '"<b>x</b>"'),
        ('a" color="red', r'"a\" color=\"red"'),
        ("\\N\\", r'"\\N\\"'),
        ("a:&lt;", '"a:&amp;lt;"'),
    ],
)
def test_names_stay_text_in_a_drawing(name, written):
    source = mx.viz.plot_network(sym.exp(sym.var(name))).source
    assert f"node0 [label={written} " in source and "node0 -> node1\n" in source


def test_a_monitor_measures_float64_beyond_the_range_of_float32():
    executor = sym.identity(sym.var("x"), name="y").bind(mx.cpu(), [nd.full(4, 1e100, dtype="float64")])
    monitor = mx.mon.Monitor(1, pattern="y_output")
    monitor.install(executor)
    monitor.tic()
    executor.forward()
    assert [float(text) for _, _, text in monitor.toc()] == pytest.approx([1e100])
