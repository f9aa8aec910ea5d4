"""Whatever the order of events, `current` is the last decision and holds every acknowledged row."""

import itertools
from dataclasses import dataclass

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

IDS, TIMES = st.sampled_from("abcd"), st.integers(5, 14)
NAMES = (f"m{number}" for number in itertools.count())


@dataclass
class Upload:
    """Rows as {id: {time: value}}, and how many changes were acknowledged before them."""

    rows: dict
    after: int


@dataclass
class Job:
    id: str
    upload: Upload
    asked_at: int
    retrains: bool
    promotes: bool = True


class Histories(RuleBasedStateMachine):
    """The reference keeps one list of changes, and one of the moves of `current`."""

    api = None

    def __init__(self):
        super().__init__()
        self.name, self.clock = next(NAMES), itertools.count(1)
        self.path = f"/v1/models/{self.name}"
        self.forget()

    def forget(self):
        self.jobs, self.changes, self.moves, self.versions = [], [], [], {}
        self.current, self.were_current = None, set()

    def move(self, number, job=None):
        self.current = number
        self.were_current.add(number)
        if job is None or job.promotes:
            self.moves.append((next(self.clock), job))

    def is_overruled(self, job):
        def overrules(other):
            if other is None:
                return True
            if other.retrains:
                return job.retrains and other.asked_at > job.asked_at
            return job.retrains or other.asked_at > job.asked_at

        return any(overrules(by) for when, by in self.moves if when > job.asked_at)

    def expected_rows(self):
        upload = self.versions[self.current]
        rows = {key: dict(own) for key, own in upload.rows.items()}
        for kind, key, *rest in self.changes[upload.after :]:
            if kind == "append":
                rows.setdefault(key, {}).update(*rest)
            elif kind == "retire":
                rows.pop(key, None)
            elif key in rows:
                rows[key] = {t: y for t, y in rows[key].items() if t not in rest[0]} or rows[key]
        return rows

    @initialize()
    def start(self):
        self.upload({"a", "b"}, 10, True)
        self.finish(0)

    @rule(ids=st.sets(IDS, min_size=1), end=st.integers(8, 12), promote=st.booleans())
    def upload(self, ids, end, promote):
        now = next(self.clock)
        rows = {key: {t: now + t / 16 for t in range(end)} for key in sorted(ids)}
        cells = [(key, t, y) for key, own in rows.items() for t, y in own.items()]
        data = dict(zip(("unique_id", "ds", "y"), zip(*cells, strict=True), strict=True))
        job = self.api.submit(self.name, data, promote="always" if promote else "never")
        self.jobs.append(Job(job["id"], Upload(rows, len(self.changes)), now, False, promote))

    @precondition(lambda self: self.current and self.expected_rows())
    @rule()
    def retrain(self):
        job = self.api.call("POST", f"{self.path}/retrain", {})
        self.jobs.append(Job(job["id"], self.versions[self.current], next(self.clock), True))

    @precondition(lambda self: self.jobs)
    @rule(index=st.integers(0, 3))
    def finish(self, index):
        job = self.jobs.pop(index % len(self.jobs))
        ended = self.api.wait(vars(job))
        if ended["status"] == "failed":
            assert job.retrains and "too few observations" in ended["error"]
            return
        self.versions[ended["version"]] = job.upload
        if self.current is None or (job.promotes and not self.is_overruled(job)):
            self.move(ended["version"], job)

    @precondition(lambda self: len(self.jobs) > 1)
    @rule()
    def cancel(self):
        self.api.call("POST", f"/v1/jobs/{self.jobs.pop(0).id}/cancel")

    def acknowledge(self, reply, *change):
        assert reply.status_code in (200, 422), reply.text
        if reply.is_success:
            self.changes.append(change)

    @precondition(lambda self: self.current and self.expected_rows())
    @rule(key=IDS, first=TIMES, count=st.integers(1, 5), repeat=st.booleans())
    def append(self, key, first, count, repeat):
        for t in range(first, first + count):
            known = self.expected_rows().get(key, {})
            y = known[t] if repeat and t in known else float(next(self.clock))
            request = {"data": {"unique_id": [key], "ds": [t], "y": [y]}, "allow_gap": True}
            reply = self.api.post(f"{self.path}/observations", json=request)
            assert reply.is_success or t < min(known), reply.text
            self.acknowledge(reply, "append", key, {t: y})

    @precondition(lambda self: self.current)
    @rule(key=IDS, first=TIMES, last=st.none() | TIMES)
    def remove(self, key, first, last):
        query = {"unique_id": key, "from": first, "to": last}
        reply = self.api.delete(f"{self.path}/observations", params=query)
        self.acknowledge(reply, "remove", key, range(first, (last or 99) + 1))

    @precondition(lambda self: self.current)
    @rule(key=IDS)
    def retire(self, key):
        reply = self.api.delete(f"{self.path}/series", params={"unique_id": key})
        self.acknowledge(reply, "retire", key)

    @precondition(lambda self: self.current and min(self.were_current) < self.current)
    @rule()
    def roll_back(self):
        self.api.call("POST", f"{self.path}/rollback")
        self.were_current.remove(self.current)
        self.move(max(number for number in self.were_current if number < self.current))

    @precondition(lambda self: len(self.versions) > 1)
    @rule(index=st.integers(0, 5), delete=st.booleans())
    def promote_or_delete(self, index, delete):
        others = [number for number in self.versions if number != self.current]
        number = others[index % len(others)]
        if delete:
            self.api.call("DELETE", f"{self.path}/versions/{number}")
            del self.versions[number]
            self.were_current.discard(number)
        else:
            self.api.call("PUT", f"{self.path}/aliases/current", {"version": number})
            self.move(number)

    @precondition(lambda self: len(self.versions) > 3)
    @rule()
    def delete_model(self):
        self.api.call("DELETE", self.path)
        self.forget()

    @invariant()
    def current_is_the_last_decision_with_every_row(self):
        reply = self.api.get(f"{self.path}/history")
        if self.current is None:
            assert reply.status_code == 404
            return
        found, table = {}, reply.json()["history"]
        for key, t, y in zip(*table.values(), strict=True):
            if y is not None:
                found.setdefault(key, {})[t] = y
        assert (reply.json()["version"], found) == (self.current, self.expected_rows())


def test_any_order_of_events(local, monkeypatch):
    monkeypatch.setattr("quorumcast_worker.store.changes._FOLDED_AT_ONCE", 3)
    monkeypatch.setattr(Histories, "api", local)
    seeded = settings(
        max_examples=8,
        stateful_step_count=40,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Histories, settings=seeded)
