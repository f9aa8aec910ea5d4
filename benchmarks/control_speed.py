"""One `control` call in the library, beside do-mpc with IPOPT on the exported model.

Both solve the same problem at every step of one closed loop, each starting from its own last
solution. Quorumcast's time is the whole call, from the table to the plan. do-mpc's is `make_step`
alone, without building the solver, the state or the disturbance, on CasADi's SX expressions, which
are faster here than MX. Both plans are costed by rolling out the exported model.
"""

import argparse
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

import quorumcast
from closed_loop import HORIZON, close_loop, request, setpoints
from plants import PLANTS

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from reactor_do_mpc import ExportedMpc


def run_quorumcast(plant, model, wanted):
    """The requests of a closed loop, with the moves and the seconds of each."""
    calls, previous = [], {}

    def controller(state, measured, applied, setpoint):
        asked, started = request(plant, measured, applied, setpoint), time.perf_counter()
        previous.update(model.control(**asked, warm_start=previous).moves)
        seconds = time.perf_counter() - started
        calls.append((asked, np.transpose(list(previous.values())), seconds))
        return calls[-1][1][0]

    close_loop(plant, controller, wanted)
    return zip(*calls, strict=True)


def run_do_mpc(solver, requests):
    plans, seconds = [], []
    for asked in requests:
        state, started = solver.prepare(asked["history"], asked["setpoint"]), time.perf_counter()
        solver.mpc.make_step(state)
        seconds.append(time.perf_counter() - started)
        plans.append(np.array([u.full()[:, 0] for u in solver.mpc.opt_x_num["_u", :, 0]]))
    return plans, seconds


def cost(solver, asked, moves):
    history, total = asked["history"], 0.0
    x, disturbance = solver.state(history), solver.disturbance(history)
    for u in moves:
        x = solver.step(x, u).full()[:, 0] + disturbance
        total += np.sum((solver.output @ x - list(asked["setpoint"].values())) ** 2)
    changes = np.diff([solver.applied(history, 1), *moves], axis=0)
    return total + np.sum(changes**2 @ list(asked["move_penalty"].values()))


def compare(plant, args):
    model = quorumcast.fit(plant.log(args.rows), HORIZON, preset=args.preset, **plant.roles)
    with TemporaryDirectory() as folder:
        model.export(Path(folder, "step.onnx"))
        exported = Path(folder, "step.onnx").read_bytes()
    requests, ours, our_seconds = run_quorumcast(plant, model, setpoints(plant, args.changes))
    solver = ExportedMpc(exported, plant.bounds, plant.move_penalty, HORIZON)
    theirs, their_seconds = run_do_mpc(solver, requests)
    costs = np.array(
        [
            [cost(solver, *pair) for pair in zip(requests, own, strict=True)]
            for own in (ours, theirs)
        ]
    )
    our_time, their_time = np.median(our_seconds), np.median(their_seconds)
    print(
        f"| {plant.name} | {len(solver.layout)} | {our_time * 1e3:.1f} ms "
        f"| {their_time * 1e3:.1f} ms | {our_time / their_time:.3f} "
        f"| {costs[0].sum() / costs[1].sum():.5f} | {(costs[0] / costs[1]).max():.5f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3000, help="in each training log")
    parser.add_argument("--changes", type=int, default=3, help="of the setpoint, 30 calls each")
    parser.add_argument("--preset", default="default")
    args = parser.parse_args()
    print(
        "| Plant | States | Quorumcast, median | do-mpc, median | Time ratio | Total cost ratio "
        "| Worst cost ratio |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for plant in PLANTS:
        compare(plant, args)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
