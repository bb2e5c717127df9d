"""Work in a live Jupyter kernel, or in one of your own.

Names are imported on first use, since start-up is most of the cost of a `jk` call.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jk_cli.api import *  # noqa: F403
    from jk_cli.errors import *  # noqa: F403
    from jk_cli.kernels.discover import list_kernels as list_kernels
    from jk_cli.kernels.owned.kernel import Kernel as Kernel
    from jk_cli.kernels.owned.named import *  # noqa: F403

__version__ = "0.1.0"

_EXPORTS = {
    "api": "connect execute eval_expression try_code undo wait get_variable list_variables "
    "get_context describe get_history profile get_plots export get_log kernel_status "
    "kernel_is_ready interrupt_kernel get_editor edit share_session stop_sharing "
    "execute_with_retry Client Result Cancelled",
    "errors": "KernelClientError InvalidRequest ConnectionFileError KernelNotFound "
    "AmbiguousKernel KernelDead KernelUnreachable WrongKey Sandboxed ConnectionLost "
    "AccessDenied SessionChanged "
    "UnsupportedKernel GuestFault UnknownRun KernelStartError StorageError MissingExtra",
    "kernels.discover": "list_kernels",
    "kernels.owned.kernel": "Kernel",
    "kernels.owned.named": "NamedKernel get_or_create list_named restart destroy wipe",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return list(_MODULE_OF)
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'jk_cli' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"jk_cli.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULE_OF]


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext jk_cli` adds `%jk_share`."""
    import sys

    from jk_cli.ipython.magic import register

    register(shell, sys.executable)
