"""A stored model as a plant. These routes answer at once, and store nothing."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from quorumcast.control import controller
from quorumcast.control.export import formats
from quorumcast.control.mpc.trial import trial as run_trial
from quorumcast.control.options import ExportFormat, ExportOptions, LinearizeOptions
from quorumcast.control.plant import simulation
from quorumcast_service.backend import backend_of, off_loop
from quorumcast_service.control.schemas import (
    ControlReply,
    ControlRequest,
    LinearizeReply,
    LinearizeRequest,
    SimulateReply,
    SimulateRequest,
    TrialReply,
    TrialRequest,
)
from quorumcast_service.http.bodies import SMALL_BYTES, parse_body, part_of, read_body, read_json
from quorumcast_service.http.fields import ModelName, VersionInQuery
from quorumcast_service.http.openapi import accepts
from quorumcast_service.http.replies import (
    BINARY,
    BYTES,
    TABLE_FILES,
    Format,
    attachment,
    json_reply,
    table_reply,
)

router = APIRouter(prefix="/v1/models/{name}", tags=["control"])

_CONTROL_EXAMPLE = {
    "history": {"y": [0.90, 0.93, 0.95], "u": [0.5, 0.5, None]},
    "setpoint": {"y": 1.2},
    "bounds": {"u": [0, 1]},
    "move_penalty": {"u": 0.1},
    "horizon": 20,
}


@router.post(
    "/control", response_model=ControlReply, openapi_extra=accepts(ControlRequest, _CONTROL_EXAMPLE)
)
async def control(request: Request, name: ModelName) -> Response:
    """The next moves of the model's `controls`, always within their bounds."""
    asked = await read_json(request, ControlRequest)
    opened = await backend_of(request).open_model(name, asked.version)

    def answer() -> Response:
        subject = opened.model.subject(asked.history, asked.unique_id)
        plan = controller.control(subject, asked, asked.future)
        return json_reply({"version": opened.version.number, **plan.to_reply()})

    # A plant is waiting, so this does not queue behind heavy work unless its body is large.
    return await off_loop(answer)


@router.post(
    "/simulate",
    response_model=SimulateReply,
    responses=TABLE_FILES,
    openapi_extra=accepts(SimulateRequest, {"future": {"u": [0.5, 0.6, 0.6]}, "jacobian": True}),
)
async def simulate(request: Request, name: ModelName, format: Format = "json") -> Response:
    """Run the model freely, for as many steps as `future` has rows."""
    backend, body = backend_of(request), await read_body(request)
    asked = await parse_body(body, SimulateRequest)
    opened = await backend.open_model(name, asked.version)

    def answer() -> Response:
        subject = opened.model.subject(asked.history, asked.unique_id)
        run = simulation.simulate(subject, asked.future, asked.candidates, asked.jacobian)
        content = {"version": opened.version.number, **run.to_reply()}
        return table_reply(content, "forecast", format, name, "simulation")

    heavy = asked.jacobian or len(body.content) > SMALL_BYTES
    return await (backend.run_heavy(answer) if heavy else off_loop(answer))


@router.post(
    "/linearize",
    response_model=LinearizeReply,
    openapi_extra=accepts(LinearizeRequest, {"steady_state": {"u": 0.5}}),
)
async def linearize(request: Request, name: ModelName) -> Response:
    """A, B, C, D and the offsets, at the end of a history or at a steady state."""
    backend, asked = backend_of(request), await read_json(request, LinearizeRequest)
    opened = await backend.open_model(name, asked.version)

    def answer() -> Response:
        tangent = opened.model.linearize(
            asked.history, **part_of(asked, LinearizeOptions).model_dump()
        )
        return json_reply({"version": opened.version.number, **tangent.to_reply()})

    return await backend.run_heavy(answer)


@router.post(
    "/trial",
    response_model=TrialReply,
    openapi_extra=accepts(TrialRequest, {"move_penalty": {"u": 0.1}, "gain_factors": [0.5, 2]}),
)
async def trial(request: Request, name: ModelName) -> Response:
    """The controller in closed loop on the model, with wrong gains and delays, noise and a load."""
    backend, asked = backend_of(request), await read_json(request, TrialRequest)
    opened = await backend.open_model(name, asked.version)

    def answer() -> Response:
        result = run_trial(opened.model.subject(None, asked.unique_id).fitted.committee, asked)
        return json_reply({"version": opened.version.number, **result.to_reply()})

    return await backend.run_heavy(answer)


@router.get("/export", response_class=Response, responses={200: {"content": {BINARY: BYTES}}})
async def export(
    request: Request,
    name: ModelName,
    format: ExportFormat = "onnx",
    version: VersionInQuery = None,
    unique_id: Annotated[str | None, Query(description="The series, if there are several.")] = None,
    controller: Annotated[
        str | None,
        Query(description="For `c`: as JSON, the controller's fields of `control`, and `prefix`."),
    ] = None,
) -> Response:
    """One step of the model as ONNX, or the observer and the controller as one C99 file."""
    backend, options = backend_of(request), ExportOptions.from_json(controller or "{}")
    opened = await backend.open_model(name, version)
    content = await backend.run_heavy(
        lambda: formats.export(opened.model.subject(None, unique_id).fitted, format, options)
    )
    return Response(content, headers=attachment(f"{name}.{format}"), media_type=BINARY)
