import json
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import mxnet as mx
from glueball.runtime.watching import Job, watchers
from mxnet import profiler
from mxnet.gluon import nn
from support.routes import forced_route


@pytest.fixture
def trace(tmp_path):
    """The path of a profile that is being recorded."""
    path = tmp_path / "trace.json"
    profiler.set_config(filename=path, aggregate_stats=True, continuous_dump=False)
    profiler.dumps(reset=True)
    profiler.set_state("run")
    yield path
    profiler.dump()
    assert not watchers.present


def statistics(section="Time", **options):
    return json.loads(profiler.dumps(format="json", **options))[section]


def counts(category="operator"):
    return {name: row["Count"] for name, row in statistics().get(category, {}).items()}


def events(path, **wanted):
    return [event for event in json.loads(path.read_text())["traceEvents"] if wanted.items() <= event.items()]


def small_network():
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Dense(8), nn.Activation("tanh"), nn.HybridLambda(lambda F, x: F.exp(x)))
    net.initialize()
    net.hybridize()
    return net


def test_operators_are_counted_only_while_it_runs_though_their_programs_are_cached(trace, route):
    x = mx.nd.ones((3, 4))
    profiler.dumps(reset=True)
    for switch in (profiler.pause, profiler.resume, profiler.pause, profiler.resume):
        switch()
        for _ in range(3):
            mx.nd.sqrt(x + x)
            x *= 1
    assert counts() == {"sqrt": 6, "broadcast_add": 6, "_mul_scalar": 6}


def test_dispatch_calls_bare_executables_again_once_it_stops(trace, monkeypatch):
    x, net = mx.nd.ones((3, 4)), small_network()
    trainer = mx.gluon.Trainer(net.collect_params(), "adam")

    def step():
        with mx.autograd.record():
            loss = net(x + x)
        loss.backward()
        trainer.step(3)

    for _ in range(3):
        step()
    assert counts()["adam_update"] == counts("graph")["forward"] == counts("graph")["backward"] == 3
    profiler.set_state("stop")
    monkeypatch.setattr(Job, "__call__", None)
    step()
    monkeypatch.undo()
    profiler.set_state("run")
    step()
    assert counts()["adam_update"] == counts("graph")["forward"] == counts("graph")["backward"] == 4


def test_a_fused_step_is_named_after_its_operators(trace):
    with forced_route("always"):
        net, x = small_network(), mx.nd.ones((3, 4))
        with profiler.scope("model"), profiler.scope("train") as name, mx.autograd.record():
            y = net(x)
        y.backward()
    profiler.dump()
    [whole] = events(trace, cat="graph", name="forward")
    [fused] = [event for event in events(trace, cat="operator") if event["name"].endswith("Activation+exp")]
    assert fused["args"]["nodes"]["net_tanh0_fwd"] == "Activation"
    assert fused["args"]["step"] != "whole graph"
    assert fused["args"]["scope"] == name == "model:train:"
    assert whole["ts"] <= fused["ts"] and fused["ts"] + fused["dur"] <= whole["ts"] + whole["dur"]
    assert any(name.startswith("_backward_") and "FullyConnected" in name for name in counts())
    assert counts("scope") == {"model:": 1, "model:train:": 1}
    assert "a compiled graph" in counts("compile")


def test_the_steps_of_a_loop_are_not_counted_twice(trace):
    with forced_route("always"):
        data = mx.sym.var("data")
        out, _ = mx.sym.contrib.foreach(lambda item, state: (mx.sym.sort(item * 2) + 1, state), data, [])
        executor = out.bind(mx.cpu(), {"data": mx.nd.ones((20, 4))})
        profiler.dumps(reset=True)
        executor.forward()
    assert counts()["_foreach"] == 1 and not any("sort" in name for name in counts())


@pytest.mark.parametrize("off", ["symbolic", "imperative", "memory", "api"])
def test_each_part_can_be_turned_off(trace, off):
    profiler.set_config(filename=trace, aggregate_stats=True, continuous_dump=False, **{f"profile_{off}": False})
    small_network()(mx.nd.sqrt(mx.nd.ones((3, 4))))
    memory = statistics("Memory").get("Device Storage")
    seen = {"symbolic": counts("graph"), "imperative": "sqrt" in counts(), "memory": memory, "api": counts("compile")}
    assert [part for part, found in seen.items() if not found] == [off]


def test_memory_follows_the_arrays_that_are_alive(trace, route):
    x = mx.nd.array(np.ones((250, 1000)))
    view, y = x[:100], x + 1
    y += 1
    del y, x
    z = view * 2
    profiler.dump()
    levels = [event["args"]["Memory: cpu/0"] for event in events(trace, ph="C")]
    changes = np.diff([levels[0] - 10**6, *levels])
    assert changes[abs(changes) > 1000].tolist() == [10**6, 10**6, -(10**6), z.size * 4]
    assert statistics("Memory")["Device Storage"]["Memory: cpu/0"]["Max"] == max(levels) / 1000


def test_tasks_frames_events_counters_and_markers(trace):
    domain = profiler.Domain('my "domain"')
    task, counter = domain.new_task("täsk"), domain.new_counter("queue", 5)
    task.start()
    with domain.new_frame("batch"), profiler.Event("wait"):
        time.sleep(0.002)
        task.stop()
    counter += 2
    counter.decrement(6)
    domain.new_marker("here").mark("global")
    profiler.dump()
    begin, end = events(trace, name="täsk", cat='my "domain"')
    assert (begin["ph"], end["ph"], begin["id"]) == ("b", "e", end["id"]) and end["ts"] - begin["ts"] >= 2000
    assert [event["args"]["queue"] for event in events(trace, name="queue")] == [5, 7, 1]
    assert events(trace, name="here", ph="i", s="g")
    assert counts("event") == {"wait": 1} and counts('my "domain",frame') == {"batch": 1}
    assert statistics("Counter")[domain.name]["queue"] == {"Count": 3, "Min": 1, "Max": 7, "Avg": 13 / 3}
    assert "täsk" in profiler.dumps()
    with pytest.raises(mx.MXNetError, match="without being started"):
        task.stop()


def test_operators_inside_a_custom_operator_are_listed_under_it(trace):
    class Twice(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], in_data[0] * 2)

    prop = type("Prop", (mx.operator.CustomOpProp,), {"create_operator": lambda *_: Twice()})
    mx.operator.register("profiled_twice")(prop)
    mx.nd.Custom(mx.nd.ones(3), op_type="profiled_twice")
    assert {"profiled_twice::pure_python", "profiled_twice::_mul_scalar"} <= counts("Custom Operator").keys()


def test_rows_are_sorted_and_reset(trace):
    x = mx.nd.ones(3)
    for function, times in ((mx.nd.sin, 3), (mx.nd.cos, 5)):
        for _ in range(times):
            function(x)
    assert list(statistics(sort_by="count")["operator"]) == ["cos", "sin", "_ones"]
    assert list(statistics(sort_by="count", ascending=True, reset=True)["operator"]) == ["_ones", "sin", "cos"]
    assert not statistics()


def test_threads_are_told_apart(trace):
    threads = [threading.Thread(target=lambda: [mx.nd.ones(3) for _ in range(50)]) for _ in range(3)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    profiler.dump()
    found = events(trace, cat="operator", name="_ones")
    assert len(found) == 150 and {event["tid"] for event in found} == {thread.native_id for thread in threads}


def test_the_file_grows_until_it_is_finished(trace):
    for total in (1, 2):
        mx.nd.ones(3)
        profiler.dump(finished=False)
        assert len(events(trace, cat="operator")) == total
    profiler.dump()
    mx.nd.ones(3)
    profiler.dump()
    assert len(events(trace, cat="operator")) == 2
    profiler.set_state("run")
    mx.nd.ones(3)
    profiler.dump()
    assert len(events(trace, cat="operator")) == 1


def test_a_continuous_dump_needs_no_call(trace):
    profiler.set_config(filename=trace, dump_period=0.01)
    mx.nd.ones(3)
    deadline = time.monotonic() + 60
    while not (trace.exists() and "_ones" in trace.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_failed_dump_loses_nothing(trace):
    (folder := trace.parent / "gone").mkdir()
    profiler.set_config(filename=folder / "trace.json", continuous_dump=False)
    folder.rmdir()
    mx.nd.ones(3)
    with pytest.raises(mx.MXNetError, match="kept for the next dump"):
        profiler.dump()
    profiler.set_config(filename=trace)
    profiler.dump()
    assert events(trace, name="_ones", cat="operator")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: profiler.set_config(profile_gpu=True), "no setting 'profile_gpu'"),
        (lambda: profiler.set_config(filename="no/such/folder.json"), "folder that exists"),
        (lambda: profiler.set_config(profile_all="perhaps"), "True or False"),
        (lambda: profiler.set_config(dump_period=0), "positive number"),
        (lambda: profiler.set_state("go"), "'run' or 'stop'"),
        (lambda: profiler.dump(profile_process="server"), "not a kvstore's servers"),
        (lambda: profiler.dumps(format="xml"), "'table' or 'json'"),
        (lambda: profiler.dumps(sort_by="name"), "sort_by must be"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_autostart_profiles_a_whole_program_and_not_its_forked_children(tmp_path):
    script = "import os, sys, mxnet as mx\nmx.nd.ones(3)\n"
    if hasattr(os, "fork"):
        script += "if not os.fork():\n    mx.nd.zeros(3)\n    sys.exit()\nos.wait()"
    variables = os.environ | {"MXNET_PROFILER_AUTOSTART": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=variables, check=True)
    assert [event["name"] for event in events(tmp_path / "profile.json", cat="operator")] == ["_ones"]
