"""What stops a request. Each message names the cause and the next step."""

import re


class KernelClientError(Exception):
    """The base of all of jk's errors."""

    def __init__(self, message: str) -> None:
        # A mistyped option can bring a URL, and its token, into any message.
        super().__init__(re.sub(r"(?i)(token=)[^&\s'\"]+", r"\1...", message))


class InvalidRequest(KernelClientError):
    """A bad argument, option or setting."""


class ConnectionFileError(KernelClientError):
    """The connection file is missing, unreadable or malformed."""


class KernelNotFound(KernelClientError):
    """No kernel fits the description."""


class AmbiguousKernel(KernelClientError):
    """Several kernels fit the description."""


class KernelDead(KernelClientError):
    """The kernel has ended."""


class KernelUnreachable(KernelClientError):
    """The kernel may be alive, but jk cannot talk to it."""


class WrongKey(KernelUnreachable):
    """The kernel or server does not accept our key or token."""


class Sandboxed(KernelUnreachable):
    """A sandbox blocks the connection."""


class ConnectionLost(KernelUnreachable):
    """The connection was cut, which says nothing about the kernel."""


class UnsupportedKernel(KernelClientError):
    """The command needs an IPython kernel."""


class UnknownRun(KernelClientError):
    """The kernel has no run with that id."""


class KernelStartError(KernelClientError):
    """A new kernel did not come up."""


class StorageError(KernelClientError):
    """A file that jk needs cannot be read or written."""


class MissingExtra(KernelClientError):
    """An optional dependency is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the `{extra}` extra. "
            f'In the spyder-jk folder, run: pip install ".[{extra}]"'
        )
