"""What stops a request. Each message names the cause and the next step."""

import re

# A mistyped option can bring connection JSON or a URL into any message, quoted or not.
_SECRET = r"""(?i)((?:\bkey|secretkey)[\\'" ]*:(?:[\\'"\s]|\\n)*|token=|://[^/\s:@]*:(?=[^/\s]*@))[^&\s'"@]+"""


class KernelClientError(Exception):
    """The base of all of jk's errors."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


def without_secrets(message: str) -> str:
    return re.sub(_SECRET, r"\1...", message)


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


class AccessDenied(KernelClientError):
    """The user's level of access forbids it, or they have refused it or stopped sharing."""


class NeedsApproval(AccessDenied):
    """It may run once the user approves it. The client asks them, so callers do not see this."""


class SessionChanged(KernelClientError):
    """The shared session has restarted, or is another one. Raised once, and nothing was run."""


class GuestFault(KernelClientError):
    """jk's own code failed inside the kernel."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"jk failed inside the kernel ({cause}). Run it again with JK_DEBUG=1 for the details."
        )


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
