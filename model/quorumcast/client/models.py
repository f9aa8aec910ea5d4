"""A model that is stored on a server."""

from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, Self
from urllib.parse import quote

from quorumcast.batches import in_batches
from quorumcast.client.connection import Connection
from quorumcast.client.jobs import Job
from quorumcast.client.payloads import Source, data_body, json_body
from quorumcast.control.options import export_format
from quorumcast.control.results import Linearization, Plan, Simulation, Trial
from quorumcast.data.labels import Ids, Label, id_list
from quorumcast.data.table import Columns, Data, Spelling, Table
from quorumcast.notices import Notice, notices_of
from quorumcast.progress import Progress
from quorumcast.results import Anomalies, Backtest, Forecast, LiveReport
from quorumcast.storage.disk import write_atomically

Version = int | str

_IDS_IN_A_URL = 100


@dataclass(frozen=True)
class RemoteModel:
    """The methods of `quorumcast.Model`, and those of the server's versions.

    version: a number, an alias, or None for whichever is `current` at each call.
    notices: those of the training or the append that gave this object.
    """

    connection: Connection = field(repr=False, compare=False)
    name: str
    version: Version | None = None
    notices: tuple[Notice, ...] = field(default=(), repr=False)

    def forecast(
        self,
        horizon: int | None = None,
        *,
        history: "Data | None" = None,
        future: "Data | None" = None,
        **options: Any,
    ) -> Forecast:
        """Forecast from the stored rows, or from `history`. See `Model.forecast`."""
        reply = self._post("forecast", horizon=horizon, history=history, future=future, **options)
        return Forecast(reply["forecast"], notices_of(reply), reply.get("paths"))

    def simulate(self, future: "Data | None" = None, **options: Any) -> Simulation:
        """Run freely under `future`, or under each of the `candidates`. See `Model.simulate`."""
        return Simulation.from_reply(self._post("simulate", future=future, **options))

    def linearize(self, history: "Data | None" = None, **options: Any) -> Linearization:
        """A, B, C, D and the offsets, at the end of a history or at a `steady_state`."""
        return Linearization.from_reply(self._post("linearize", history=history, **options))

    def control(self, history: "Data | None" = None, **options: Any) -> Plan:
        """The next moves of the `controls`. See `Model.control`."""
        return Plan.from_reply(self._post("control", history=history, **options))

    def trial(self, **options: Any) -> Trial:
        """The controller in closed loop on the model. See `Model.trial`."""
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

    def append(self, data: Source, *, allow_gap: bool = False, **reading: Any) -> Self:
        """Store new or corrected rows, and new series. Sending them again changes nothing."""
        data = self._as_trained(data)
        body = data_body(data, version=self.version, allow_gap=allow_gap or None, **reading)
        reply = self.connection.json("POST", self._path("/observations"), **body)
        return replace(self, notices=notices_of(reply))

    def remove(self, unique_id: Ids = None, *, start: object = None, end: object = None) -> Self:
        """Remove the rows from `start` to `end`, both included. Either may be left open."""
        span = {"from": start, "to": end}
        times = {name: str(time) for name, time in span.items() if time is not None}
        return self._delete("/observations", unique_id, repeatable=True, **times)

    def retire(self, unique_id: Ids) -> Self:
        """Take series out of the model, with their rows."""
        return self._delete("/series", unique_id, repeatable=False)

    def live_report(self, unique_id: Ids = None) -> LiveReport:
        """How the forecasts fared against appended rows, and which series have drifted."""
        reply = self._get("/accuracy", unique_id=unique_id)
        return replace(LiveReport(**reply), notices=notices_of(reply))

    def anomalies(self, unique_id: Ids = None) -> Anomalies:
        """The stored and appended rows that lie far outside their forecast."""
        return Anomalies(self._get("/anomalies", unique_id=unique_id)["anomalies"])

    def retrain(self, *, progress: Progress | None = None, **options: Any) -> Job:
        """Train a new version on the stored rows, and wait. Options: promote, preset, seed."""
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
        self.connection.send("PUT", self._path(f"/aliases/{quote(alias, safe='')}"), **body)

    def rollback(self) -> int:
        """Make the version that was current before current again, and return its number."""
        return int(
            self.connection.json("POST", self._path("/rollback"), repeatable=False)["version"]
        )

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

    def _post(self, action: str, **fields: Any) -> dict[str, Any]:
        fields = {name: self._as_trained(value) for name, value in fields.items()}
        body = json_body(**{"version": self.version} | fields)
        return dict(self.connection.json("POST", self._path(f"/{action}"), **body))

    def _delete(self, tail: str, ids: Ids, *, repeatable: bool, **params: Any) -> Self:
        for some in [None] if ids is None else in_batches(id_list(ids), _IDS_IN_A_URL):
            query = params | {"unique_id": some, "version": self.version}
            self.connection.send("DELETE", self._path(tail), params=query, repeatable=repeatable)
        return replace(self, notices=())

    def _submit(self, action: str, options: dict[str, Any]) -> Job:
        body = json_body(**{"version": self.version} | options)
        return Job.of(self.connection, self.connection.create(self._path(f"/{action}"), **body))

    def _download(self, tail: str, path: str | PathLike[str], **params: Any) -> None:
        params["version"] = self.version
        write_atomically(
            path, [self.connection.send("GET", self._path(tail), params=params).content]
        )


def model_path(name: str) -> str:
    """The URL path of a model. Its name cannot lead elsewhere."""
    return "/v1/models/" + quote(name, safe="").replace(".", "%2E")
