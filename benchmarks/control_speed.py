"""One `control` call in the library and in the exported C, beside do-mpc on the exported model.

All solve at every step of one closed loop, each starting from its own last solution. The library's
time is the whole call, from the table of the new rows and the last reply's `state` to the plan with
its table. It is also timed without a state, on 50 rows. The C's includes its observer too. do-mpc's
is its solve alone, with IPOPT on CasADi's SX expressions, from a state that it is handed. For the
cost ratio, the library solves that same problem, without its observer.
"""

import argparse
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from support.closing import HORIZON, close_loop, request
from support.compiled import Compiled
from support.plants import PLANTS
from threadpoolctl import threadpool_limits

import quorumcast
from closed_loop import setpoints

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from reactor_do_mpc import ExportedMpc


def timed(model, **asked):
    started = time.perf_counter()
    return model.control(**asked), time.perf_counter() - started


def run_quorumcast(plant, model, wanted):
    """The requests of a closed loop, and the seconds of each with a state and without one."""
    calls, last = [], None

    def controller(state, measured, applied, setpoint):
        nonlocal last
        asked = request(plant, measured, applied, setpoint)
        without = timed(model, **asked, warm_start=last and last.moves)[1]
        new = request(plant, measured[-2:], applied[-1:], setpoint) if last else asked
        last, seconds = timed(model, **new, state=last and last.state)
        calls.append((asked, seconds, without))
        return np.array([moves[0] for moves in last.moves.values()])

    close_loop(plant, controller, wanted)
    return zip(*calls, strict=True)


def run_do_mpc(model, solver, requests):
    """The seconds of each solve, and the library's and do-mpc's costs."""
    seconds, costs = [], []
    for asked in requests:
        x, setpoint = model.linearize(asked["history"]).x, list(asked["setpoint"].values())
        last = [asked["history"][name][-2] for name in solver.controls]
        started = time.perf_counter()
        solver.plan(x, np.zeros(len(setpoint)), last, setpoint)
        seconds.append(time.perf_counter() - started)
        moves, total = [u.full()[:, 0] for u in solver.mpc.opt_x_num["_u", :, 0]], 0.0
        for u in moves:
            x = solver.step(x, u).full()[:, 0]
            total += np.sum((solver.output @ x - setpoint) ** 2)
        total += np.sum(np.diff([last, *moves], axis=0) ** 2 @ list(asked["move_penalty"].values()))
        costs.append((model.control(**asked, offset_window=0).cost, total))
    return seconds, np.sum(costs, axis=0)


def run_compiled(plant, compiled, wanted):
    """The seconds of each row of a closed loop."""
    seconds = []

    def controller(state, measured, applied, setpoint):
        for row in measured[:-1] if not seconds else ():
            compiled.observe(row)
        started = time.perf_counter()
        compiled.observe(measured[-1])
        move = compiled.plan(setpoint)[0]
        compiled.apply(move)
        seconds.append(time.perf_counter() - started)
        return np.array(move)

    close_loop(plant, controller, wanted)
    return seconds


def compare(plant, args):
    model = quorumcast.fit(plant.log(args.rows), HORIZON, preset=args.preset, **plant.roles)
    wanted = setpoints(plant, args.changes)
    posed = {"bounds": plant.bounds, "move_penalty": plant.move_penalty}
    weight = dict.fromkeys(plant.targets, 1)
    with TemporaryDirectory() as folder:
        model.export(Path(folder, "step.onnx"))
        solver = ExportedMpc(Path(folder, "step.onnx").read_bytes(), horizon=HORIZON, **posed)
        compiled = Compiled(model, Path(folder), plant.limits.mean(axis=0), weight=weight, **posed)
    requests, library, stateless = run_quorumcast(plant, model, wanted)
    theirs, costs = run_do_mpc(model, solver, requests)
    compiled = run_compiled(plant, compiled, wanted)
    ours, without, theirs, in_c = (
        1e3 * np.median(own) for own in (library, stateless, theirs, compiled)
    )
    print(
        f"| {plant.name} | {len(solver.layout)} | {ours:.2f} ms | {theirs:.1f} ms "
        f"| {theirs / ours:.1f} | {without:.1f} ms | {in_c:.2f} ms | {costs[0] / costs[1]:.5f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3000, help="in each training log")
    parser.add_argument("--changes", type=int, default=3, help="of the setpoint, 30 calls each")
    parser.add_argument("--preset", default="default")
    args = parser.parse_args()
    print(
        "| Plant | States | With `state`, median | do-mpc, median | Times as fast "
        "| Without `state` | C | Cost ratio |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    for plant in PLANTS:
        compare(plant, args)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
