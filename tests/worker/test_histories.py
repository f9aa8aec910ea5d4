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

IDS, DAYS = st.sampled_from("abcd"), st.integers(5, 14)
SELDOM = st.sampled_from([False, False, True])
NAMES = (f"m{number}" for number in itertools.count())
# The ways in which an upload may read its rows. Under `resample`, a day has two of them.
RULES = {
    "plain": {"absent": "missing"},
    "sales": {"absent": "zero"},
    "sums": {"absent": "missing", "freq": "D", "resample": "sum"},
    "means": {"absent": "missing", "freq": "D", "resample": "mean"},
}


def date(day):
    return None if day is None else f"2024-01-{day + 1:02}"


def table(rules, cells):
    """Rows that give each (id, day, value) under these rules."""
    hours = ("T00:00", "T12:00") if "resample" in RULES[rules] else ("",)
    share = 2 if rules == "sums" else 1
    rows = [(key, date(day) + hour, y / share) for key, day, y in cells for hour in hours]
    return dict(zip(("unique_id", "ds", "y"), zip(*rows, strict=True), strict=True))


@dataclass
class Upload:
    """Rows as {id: {day: value}}, and how many changes were acknowledged before them."""

    rows: dict
    rules: str
    after: int


@dataclass
class Change:
    id: int
    rules: str
    kind: str
    key: str
    days: object = None
    undone: bool = False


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

    @property
    def current_rules(self):
        return self.versions[self.current].rules

    def expected_rows(self):
        upload = self.versions[self.current]
        rows = {key: dict(own) for key, own in upload.rows.items()}
        for change in self.changes[upload.after :]:
            if change.undone or change.rules != upload.rules:
                continue
            own = rows.pop(change.key, {})
            if change.kind == "append":
                rows[change.key] = own | change.days
            elif change.kind == "remove":
                rows[change.key] = {day: y for day, y in own.items() if day not in change.days}
        return {key: own for key, own in rows.items() if own}

    @initialize(rules=st.lists(st.sampled_from(list(RULES)), min_size=2, max_size=2))
    def start(self, rules):
        self.two_rules = rules
        self.upload({"b"}, 10, True, False)
        self.finish(0)

    @rule(ids=st.sets(IDS), end=st.integers(8, 12), promote=st.booleans(), other=st.booleans())
    def upload(self, ids, end, promote, other):
        now, rules = next(self.clock), self.two_rules[other]
        rows = {key: {day: now + day / 16 for day in range(end)} for key in sorted({"a", *ids})}
        data = table(rules, [(key, *cell) for key, own in rows.items() for cell in own.items()])
        promotion = "always" if promote else "never"
        job = self.api.submit(self.name, data, promote=promotion, **RULES[rules])
        upload = Upload(rows, rules, len(self.changes))
        self.jobs.append(Job(job["id"], upload, now, False, promote))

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

    def seen(self):
        """The history and the forecast of every version."""
        return [
            (
                self.api.get(f"{self.path}/history", params={"version": number}).text,
                self.api.post(f"{self.path}/forecast", json={"version": number}).text,
            )
            for number in self.versions
        ]

    def change(self, method, route, query, body, take_back, *described):
        """Try a change in a dry run, make it, and perhaps undo it at once."""
        before, address = take_back and self.seen(), f"{self.path}/{route}"
        tried = self.api.request(method, address, params=query | {"dry_run": True}, json=body)
        reply = self.api.request(method, address, params=query, json=body)
        assert reply.status_code == tried.status_code in (200, 422), reply.text
        if not reply.is_success or (change_id := reply.json()["change_id"]) is None:
            return reply
        for count in ("added", "corrected", "removed", "new_series"):
            assert reply.json()[count] == tried.json()[count]
        self.changes.append(Change(change_id, self.current_rules, *described, undone=take_back))
        if take_back:
            self.api.call("POST", f"{self.path}/changes/{change_id}/undo")
            assert self.seen() == before
        return reply

    @precondition(lambda self: self.current)
    @rule(key=IDS, first=DAYS, count=st.integers(1, 5), repeat=st.booleans(), take_back=SELDOM)
    def append(self, key, first, count, repeat, take_back):
        for day in range(first, first + count):
            known = self.expected_rows().get(key, {})
            y = known[day] if repeat and day in known else float(next(self.clock))
            body = {"data": table(self.current_rules, [(key, day, y)]), "allow_gap": True}
            back = take_back and day == first
            reply = self.change("POST", "observations", {}, body, back, "append", key, {day: y})
            assert reply.is_success or day < min(known, default=99), reply.text

    @precondition(lambda self: self.current)
    @rule(key=IDS, first=DAYS, last=st.none() | DAYS, take_back=SELDOM)
    def remove(self, key, first, last, take_back):
        query = {"unique_id": key, "from": date(first)} | ({"to": date(last)} if last else {})
        days = range(first, (last or 99) + 1)
        self.change("DELETE", "observations", query, None, take_back, "remove", key, days)

    @precondition(lambda self: self.current)
    @rule(key=st.sampled_from("bcd"), take_back=SELDOM)
    def retire(self, key, take_back):
        self.change("DELETE", "series", {"unique_id": key}, None, take_back, "retire", key, None)

    @precondition(lambda self: self.current and self.changes)
    @rule(back=st.integers(0, 3))
    def undo(self, back):
        listed = self.api.call("GET", f"{self.path}/changes", params={"limit": 1000})["items"]
        assert [(each["id"], each["undone"]) for each in listed] == [
            (each.id, each.undone) for each in reversed(self.changes)
        ]
        chosen = listed[back % len(listed)]
        reply = self.api.post(f"{self.path}/changes/{chosen['id']}/undo")
        assert reply.status_code == (200 if chosen["undoable"] else 409), reply.text
        self.changes[-1 - back % len(listed)].undone |= reply.is_success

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
        found, ends = {}, {}
        for key, time, y in zip(*reply.json()["history"].values(), strict=True):
            day = ends[key] = int(time[8:10]) - 1
            assert y != 0 or self.current_rules == "sales"
            if y:
                found.setdefault(key, {})[day] = y
        assert (reply.json()["version"], found) == (self.current, self.expected_rows())
        if self.current_rules == "sales":
            assert min(ends.values()) >= max(max(own) for own in found.values())


def test_any_order_of_events(local, monkeypatch):
    monkeypatch.setattr("quorumcast_worker.store.changes._FOLDED_AT_ONCE", 3)
    monkeypatch.setattr("quorumcast_worker.store.undoing._UNDOABLE", 3)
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
