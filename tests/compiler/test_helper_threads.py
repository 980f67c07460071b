"""Launches that several threads share."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from glueball.backends.cpu import BACKEND, pool
from glueball.backends.cpu.processor import CACHE_LINE
from glueball.backends.cpu.threads import Helpers, threads
from glueball.backends.interface import Conventions
from glueball.core.dtypes import int32
from glueball.core.graph import Graph
from glueball.core.primitives.loop import scan
from glueball.core.primitives.movement import strided_slice
from glueball.core.tensor import placeholder

SIZE, STEPS = 100_000, 20


def test_each_share_runs_once_and_in_its_turn_whoever_turns_up(monkeypatch):
    """Each step reads what other threads wrote in the last. The callers compete, and the helpers fall asleep."""
    monkeypatch.setattr(threads, "count", 5)
    first, terms = placeholder((SIZE,), int32), placeholder((STEPS,), int32)

    def step(carries, items, _):
        return [strided_slice(carries[0], [SIZE - 1], [SIZE], [-1]) + items[0]], []

    run = BACKEND.compile(Graph([first, terms], scan(step, [first], [terms])[0]), Conventions())

    def call(offset):
        time.sleep(0.01 * (offset % 4 == 0))
        x = np.arange(SIZE, dtype=int32) + offset
        np.testing.assert_array_equal(run([x, np.ones(STEPS, int32)])[0], x + STEPS)

    for callers in (1, 3):
        with ThreadPoolExecutor(callers) as executor:
            list(executor.map(call, range(24)))


def test_callers_that_come_together_start_each_helper_once(monkeypatch):
    seats, helpers = [], Helpers(4)

    def api(name, *_):
        if name == "PyThread_start_new_thread":
            return lambda _, seat: seats.append(seat) or time.sleep(0.01)
        return lambda *_: 1

    monkeypatch.setattr("glueball.backends.cpu.threads._python_api", api)
    with ThreadPoolExecutor(3) as executor:
        list(executor.map(helpers.start, range(3)))
    assert len(seats) == len(set(seats)) == 3


def test_an_arena_serves_the_next_plan_that_fits_and_is_released_with_the_pool():
    pool.release()
    pool.give_back_arena(first := pool.take_arena(1 << 20))
    assert pool.take_arena(100) is first
    assert not np.shares_memory(pool.take_arena(100), first)
    pool.give_back_arena(first)
    pool.give_back_arena(larger := pool.take_arena(1 << 21))
    assert larger.size >= 1 << 21 and larger.ctypes.data % CACHE_LINE == 0
    pool.release()
    assert pool.take_arena(100) is not larger
