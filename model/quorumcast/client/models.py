"""A model that is stored on a server."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from typing import Any, Self
from urllib.parse import quote

from quorumcast.basics.batches import in_batches
from quorumcast.basics.notices import Notice, notices_of
from quorumcast.basics.progress import Progress
from quorumcast.client.connection import Connection
from quorumcast.client.jobs import Job
from quorumcast.client.payloads import DataSource, data_body, json_body
from quorumcast.control.options import export_format
from quorumcast.control.results import Linearization, Plan, Simulation, Trial
from quorumcast.data.changes import ChangeSummary
from quorumcast.data.labels import Ids, Label, id_list
from quorumcast.data.table import Columns, Data, Spelling, Table
from quorumcast.results import Anomalies, Backtest, Forecast, LiveReport
from quorumcast.storage.disk import write_atomically

Version = int | str

_IDS_IN_A_URL = 100  # A server takes at most this many ids in a query.


@dataclass(frozen=True)
class RemoteModel:
    """A model on a server. It has the methods of `quorumcast.Model`, and manages versions.

    version: a number, an alias, or None for whichever is `current` at each call.
    notices: those of the training or the append that gave this object.
    change: what the append, removal or retirement that gave this object did, or would do.
    """

    connection: Connection = field(repr=False, compare=False)
    name: str
    version: Version | None = None
    notices: tuple[Notice, ...] = field(default=(), repr=False)
    change: ChangeSummary | None = field(default=None, repr=False, compare=False)

    def forecast(
        self,
        horizon: int | None = None,
        *,
        history: "Data | None" = None,
        future: "Data | None" = None,
        **options: Any,
    ) -> Forecast:
        """Forecast from the stored rows, or from `history`. See `Model.forecast`.

        With `publish=True` the server keeps the forecast, and later scores it.
        """
        reply = self._post("forecast", horizon=horizon, history=history, future=future, **options)
        return _forecast_of(reply)

    def published(self, forecast_id: int | None = None, unique_id: Ids = None) -> Forecast:
        """A published forecast as it was given: by default the latest."""
        path = self._path(f"/forecasts/{'latest' if forecast_id is None else int(forecast_id)}")
        return _forecast_of(self.connection.json("GET", path, params={"unique_id": unique_id}))

    def forecasts(self) -> list[dict[str, Any]]:
        """A summary of each published forecast that is still kept, newest first."""
        return list(self.connection.pages(self._path("/forecasts")))

    def withdraw(self, forecast_id: int) -> None:
        """Delete a published forecast."""
        path = self._path(f"/forecasts/{int(forecast_id)}")
        self.connection.send("DELETE", path, repeatable=False)

    def simulate(self, future: "Data | None" = None, **options: Any) -> Simulation:
        """Run freely under `future`, or under each of the `candidates`. See `Model.simulate`."""
        return Simulation.from_reply(self._post("simulate", future=future, **options))

    def linearize(self, history: "Data | None" = None, **options: Any) -> Linearization:
        """Linearise a plant. See `Model.linearize`."""
        return Linearization.from_reply(self._post("linearize", history=history, **options))

    def control(self, history: "Data | None" = None, **options: Any) -> Plan:
        """Compute the next moves of the `controls`. See `Model.control`."""
        return Plan.from_reply(self._post("control", history=history, **options))

    def trial(self, **options: Any) -> Trial:
        """Run the controller in closed loop on the model. See `Model.trial`."""
        return Trial.from_reply(self._post("trial", **options))

    def describe(self, unique_id: Ids = None, limit: int = 20) -> dict[str, Any]:
        """The options and columns, and what was decided for the first `limit` series, or some."""
        return self._get("", unique_id=unique_id, limit=limit)

    def history(self, unique_id: Ids = None, last: int | None = None) -> Columns:
        """The stored rows as they were understood: all, or the `last` of each series."""
        return dict(self._get("/history", unique_id=unique_id, last=last)["history"])

    def holidays(
        self, unique_id: Label | None = None, last: int | None = None, horizon: int = 0
    ) -> Columns:
        """The public holidays in one series' `last` rows, and in `horizon` steps past them."""
        return dict(
            self._get("/holidays", unique_id=unique_id, last=last, horizon=horizon)["holidays"]
        )

    def append(
        self, data: DataSource, *, allow_gap: bool = False, dry_run: bool = False, **reading: Any
    ) -> Self:
        """Store new or corrected rows, and new series. Sending them again changes nothing.

        The result's `change` says what happened or, with `dry_run`, what would.
        """
        flags = {"allow_gap": allow_gap or None, "dry_run": dry_run or None}
        body = data_body(self._as_trained(data), version=self.version, **flags, **reading)
        return self._changed([self.connection.json("POST", self._path("/observations"), **body)])

    def remove(
        self,
        unique_id: Ids = None,
        *,
        start: object = None,
        end: object = None,
        dry_run: bool = False,
    ) -> Self:
        """Remove the rows from `start` to `end`, both included. Either may be left open."""
        span = {"from": start, "to": end}
        times = {name: str(time) for name, time in span.items() if time is not None}
        return self._delete("/observations", unique_id, repeatable=True, dry_run=dry_run, **times)

    def retire(self, unique_id: Ids, *, dry_run: bool = False) -> Self:
        """Take series out of the model, with their rows."""
        return self._delete("/series", unique_id, repeatable=False, dry_run=dry_run)

    def changes(self) -> list[dict[str, Any]]:
        """The appends, removals and retirements, newest first."""
        return list(self.connection.pages(self._path("/changes")))

    def undo(self, change_id: int) -> Self:
        """Take one of the `changes` back. Later ones stay."""
        path = self._path(f"/changes/{int(change_id)}/undo")
        self.connection.send("POST", path, repeatable=False)
        return replace(self, notices=(), change=None)

    def live_report(self, unique_id: Ids = None) -> LiveReport:
        """How the forecasts fared against appended rows, and which series have drifted."""
        reply = self._get("/accuracy", unique_id=unique_id)
        return replace(LiveReport(**reply), notices=notices_of(reply))

    def anomalies(self, unique_id: Ids = None) -> Anomalies:
        """The stored and appended rows that lie far outside their forecast."""
        return Anomalies(self._get("/anomalies", unique_id=unique_id)["anomalies"])

    def retrain(self, *, progress: Progress | None = None, **options: Any) -> Job:
        """Train a new version on the stored rows, and wait. Options as in the HTTP API."""
        return self._submit("retrain", options).wait(progress)

    def backtest(self, *, progress: Progress | None = None, **options: Any) -> Backtest:
        """Backtest the model's options on its stored rows. The options are BacktestOptions."""
        return self._submit("backtest", options).wait(progress).result()

    def save(self, path: str | PathLike[str]) -> None:
        """Download the model file, which `quorumcast.load` reads."""
        self._download("/file", path)

    def export(self, path: str | PathLike[str], format: str | None = None, **options: Any) -> None:
        """Download a plant's model as `.onnx`, or its controller as `.c`. See `Model.export`."""
        kind, unique_id = export_format(path, format), options.pop("unique_id", None)
        controller = json_body(**options)["content"].decode() if options else None
        self._download("/export", path, format=kind, unique_id=unique_id, controller=controller)

    def versions(self) -> list[dict[str, Any]]:
        """Every version, newest first."""
        return list(self.connection.pages(self._path("/versions")))

    def set_alias(self, alias: str) -> None:
        """Point an alias at this version. The alias `current` promotes it."""
        body = json_body(version=self.version or "current")
        path = self._path(f"/aliases/{quote(alias, safe='')}")
        _warn_of_notices(self.connection.json("PUT", path, **body))

    def rollback(self) -> int:
        """Make the version that was current before current again, and return its number."""
        reply = self.connection.json("POST", self._path("/rollback"), repeatable=False)
        _warn_of_notices(reply)
        return int(reply["version"])

    def _path(self, tail: str) -> str:
        return model_path(self.name) + tail

    def _get(self, tail: str, **params: Any) -> dict[str, Any]:
        params["version"] = self.version
        return dict(self.connection.json("GET", self._path(tail), params=params))

    def _as_trained(self, value: Any) -> Any:
        """A file that was read here and left its encoding open takes the training file's."""
        if isinstance(value, list) and value and isinstance(value[0], Table):
            return list(map(self._as_trained, value))
        if not (isinstance(value, Table) and value.recode):
            return value
        encoding = self.describe(limit=0)["columns"]["spelling"]["encoding"]
        return value.read_like(Spelling(encoding=encoding))

    def _post(self, action: str, **given: Any) -> dict[str, Any]:
        given = {name: self._as_trained(value) for name, value in given.items()}
        body = json_body(**{"version": self.version} | given)
        return dict(self.connection.json("POST", self._path(f"/{action}"), **body))

    def _delete(self, tail: str, ids: Ids, *, repeatable: bool, **params: Any) -> Self:
        replies, path = [], self._path(tail)
        for some in [None] if ids is None else in_batches(id_list(ids), _IDS_IN_A_URL):
            query = params | {"unique_id": some, "version": self.version}
            replies.append(
                self.connection.json("DELETE", path, params=query, repeatable=repeatable)
            )
        return self._changed(replies)

    def _changed(self, replies: Sequence[Mapping[str, Any]]) -> Self:
        notices = dict.fromkeys(notice for reply in replies for notice in notices_of(reply))
        change = _summary_of(replies) if replies else None
        return replace(self, notices=tuple(notices), change=change)

    def _submit(self, action: str, options: dict[str, Any]) -> Job:
        body = json_body(**{"version": self.version} | options)
        return Job.of(self.connection, self.connection.create(self._path(f"/{action}"), **body))

    def _download(self, tail: str, path: str | PathLike[str], **params: Any) -> None:
        params["version"] = self.version
        write_atomically(
            path, [self.connection.send("GET", self._path(tail), params=params).content]
        )


def _forecast_of(reply: Mapping[str, Any]) -> Forecast:
    paths, published = reply.get("paths"), reply.get("published")
    return Forecast(reply["forecast"], notices_of(reply), paths, published)


def _warn_of_notices(reply: Mapping[str, Any]) -> None:
    """For calls that return no object on which notices could be found."""
    for notice in notices_of(reply):
        warnings.warn(notice.message, stacklevel=3)


def _summary_of(replies: Sequence[Mapping[str, Any]]) -> ChangeSummary:
    """Sum up one change, or the several that a long list of ids needs. Those have no `id`."""
    first = {**replies[0], "id": replies[0]["change_id"]}
    summary = ChangeSummary(**{each.name: first[each.name] for each in fields(ChangeSummary)})
    if len(replies) == 1:
        return summary
    series, removed = (sum(reply[name] for reply in replies) for name in ("series", "removed"))
    times = [own[name] for own in replies for name in ("start", "end") if own[name] is not None]
    start, end = min(times, default=None), max(times, default=None)
    return replace(summary, id=None, series=series, removed=removed, start=start, end=end)


def model_path(name: str) -> str:
    """The URL path of a model. Its name cannot lead elsewhere."""
    return "/v1/models/" + quote(name, safe="").replace(".", "%2E")
