"""What all sets of options share: their base class, and the types of their values."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from quorumcast.errors import InvalidOption

MAX_HORIZON = 10_000
MAX_DEAD_TIME = 2_000
MAX_COLUMNS_PER_ROLE = 200
MAX_NAME_LENGTH = 200


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _ascending(values: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(sorted(set(values)))


def _percent(level: float) -> float:
    if level < 1:
        raise ValueError(f"is in percent, so write {100 * level:.10g} and not {level:g}")
    return level


class _Counts(dict[str, int]):
    """A dict that can be hashed, so that options can be cache keys. Nothing changes it."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


NUMERIC = BeforeValidator(_no_boolean)
LISTED = BeforeValidator(_listed)
Horizon = Annotated[int, Field(ge=1, le=MAX_HORIZON), NUMERIC]
Season = Annotated[int, Field(ge=1, le=100_000), NUMERIC]
Number = Annotated[float, NUMERIC]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
Names = Annotated[tuple[Name, ...], Field(max_length=MAX_COLUMNS_PER_ROLE), LISTED]
DeadTimes = Annotated[
    dict[Name, Annotated[int, Field(ge=0, le=MAX_DEAD_TIME), NUMERIC]], AfterValidator(_Counts)
]
Level = Annotated[float, Field(gt=0, lt=100), NUMERIC, AfterValidator(_percent)]
Levels = Annotated[tuple[Level, ...], Field(max_length=50), LISTED, AfterValidator(_ascending)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Probabilities = Annotated[
    tuple[Probability, ...], Field(max_length=199), LISTED, AfterValidator(_ascending)
]


class Options(BaseModel):
    """A frozen set of options that refuses unknown names."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, where None means the default. Raises InvalidOption."""
        try:
            return cls.model_validate({k: v for k, v in values.items() if v is not None})
        except ValidationError as error:
            raise InvalidOption(cls._explain(error)) from None

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        first = error.errors(include_input=False)[0]
        message = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            message = f"unknown option; the options are {', '.join(cls.model_fields)}"
        return f"{first['loc'][0]}: {message}" if first["loc"] else message
