"""What the library refuses, each with a stable code and a message that names the cause."""


class QuorumcastError(ValueError):
    """The base of all errors that the caller can correct. `code` is stable for programs."""

    code = "invalid_input"

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle with all attributes, whatever arguments a subclass takes."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class InvalidOption(QuorumcastError):
    """An option that is unknown, out of range or incompatible with another."""

    code = "invalid_option"


class InvalidData(QuorumcastError):
    """A table or file that cannot be understood."""

    code = "invalid_data"


class SeriesTooShort(InvalidData):
    """A series has fewer observations than a fit or a forecast needs."""

    code = "series_too_short"

    def __init__(self, *, needed: int, got: int, what: str = "observations") -> None:
        super().__init__(f"too few {what}: have {got}, need {needed}")
        self.needed = needed
        self.got = got


class InvalidModelFile(QuorumcastError):
    """A model file that is damaged, or of an unknown format."""

    code = "invalid_model_file"


class Unsupported(QuorumcastError):
    """An operation that this model cannot do; the message says why."""

    code = "unsupported"


class UnknownSeries(InvalidOption):
    """A `unique_id` that the model does not hold."""

    code = "unknown_series"


class PretrainedUnavailable(QuorumcastError):
    """The pretrained model cannot be run here; the message says how to mend that."""

    code = "pretrained_unavailable"
