"""The formats of `export`."""

from quorumcast.control.export.c_source import c_controller
from quorumcast.control.export.onnx_graph import onnx_step
from quorumcast.control.options import ExportFormat, ExportOptions
from quorumcast.control.readiness.report import readiness_of
from quorumcast.errors import InvalidOption
from quorumcast.forecasting.fitted import FittedSeries


def export(fitted: FittedSeries, format: ExportFormat, options: ExportOptions) -> bytes:
    """Write a plant's model as ONNX, or its controller as C, and return the file's bytes."""
    if format == "c":
        warnings = (readiness_of(fitted) or {}).get("warnings", [])
        return c_controller(fitted.committee, options, [each["message"] for each in warnings])
    if given := sorted(options.model_fields_set - {"unique_id"}):
        raise InvalidOption(f"{given[0]}: an ONNX file holds the model alone, and no controller")
    return onnx_step(fitted.committee)
