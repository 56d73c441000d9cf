"""Defines the proxy's two errors: a refusal to start, and a refusal of one request."""

from importlib.util import find_spec


class StartupError(Exception):
    """Gives a reason not to start, in one line that the operator can act on."""


class RequestError(Exception):
    """Refuses one request. `field` names the header, control or body field at fault."""

    def __init__(self, status: int, code: str, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.field = field
        self.details: dict[str, object] = {}
        """An upstream has reported the error with these fields, which the client gets in place of the proxy's."""


def invalid(field: str | None, problem: str) -> RequestError:
    """Return the error, with status 400, for a request whose field has this problem."""
    return RequestError(400, "invalid_request", f"{field}: {problem}" if field else problem, field)


def not_cached() -> RequestError:
    return RequestError(504, "not_cached", "only-if-cached: no cached answer may be served.")


def require_extra(setting: str, extra: str, module: str) -> None:
    """Refuse to start if a setting needs a module that is not installed."""
    if not find_spec(module):
        raise StartupError(missing_extra(setting, extra))


def one_line(error: BaseException) -> str:
    """Return an error's message on one line, or its type's name if it has no message."""
    return " ".join(str(error).split()) or type(error).__name__


def missing_extra(what: str, extra: str) -> str:
    """Say that something needs an optional part of the package, and how to install that."""
    return f"{what} needs the extra {extra}: pip install 'memoproxy[{extra}]'"
