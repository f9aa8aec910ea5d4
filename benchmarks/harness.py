"""What the benchmarks share: timing, peers in other interpreters, parallel fits and tables."""

import json
import os
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def times(action, count):
    """The wall time of each of `count` calls."""
    marks = [time.perf_counter()]
    for _ in range(count):
        action()
        marks.append(time.perf_counter())
    return np.diff(marks)


def run_peer(python, script, given):
    """The JSON on the last line that `script` prints, on one thread, given JSON as its input."""
    printed = subprocess.check_output(
        [python, "-c", script], input=json.dumps(given), text=True, env=os.environ | ONE_THREAD
    )
    return json.loads(printed.splitlines()[-1])


def on_all_cores(function, jobs):
    os.environ.update(ONE_THREAD)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return list(pool.map(function, jobs))


def print_table(header, rows):
    """In Markdown, with numbers to three significant digits."""

    def cell(value):
        if not isinstance(value, float):
            return str(value)
        return f"{value:,.0f}" if value >= 1_000 else f"{value:.3g}"

    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(cell, row)) + " |")
    print(flush=True)
