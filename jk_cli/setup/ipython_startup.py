"""Puts `%jk_share` in every IPython of this user, whatever its environment."""

from __future__ import annotations

import sys
from pathlib import Path

import jk_cli
from jk_cli import settings
from jk_cli.errors import InvalidRequest
from jk_cli.setup.agents import SetupOptions
from jk_cli.setup.edits import Edit, plan

# It imports nothing until it is used, and leaves no name in the user's namespace.
_STARTUP = '''\
# Written by `jk setup ipython`; `jk setup ipython --remove` deletes it.
def _jk_share(line):
    """Let an agent work in this session. `%jk_share --help` has the options."""
    import importlib.util, os, sys
    from IPython import get_ipython

    package, python = {package!a}, {python!a}
    if not os.path.exists(package):
        return print("jk has moved or was removed. Run `jk setup ipython` again.")
    if "jk_cli" not in sys.modules:
        spec = importlib.util.spec_from_file_location("jk_cli", package)
        sys.modules["jk_cli"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["jk_cli"])
    from jk_cli.ipython.magic import share

    share(get_ipython(), python, line)


get_ipython().register_magic_function(_jk_share, "line", "jk_share")
del _jk_share
'''


def ipython(options: SetupOptions) -> list[Edit]:
    if options.project or options.approve_reads:
        raise InvalidRequest(
            "--project, --approve-reads and --approve-try are for codex and claude. Leave them out."
        )
    folder = Path(settings.text("IPYTHONDIR", "~/.ipython")).expanduser()
    text = "" if options.remove else _STARTUP.format(package=jk_cli.__file__, python=sys.executable)
    path = folder / "profile_default" / "startup" / "50-jk-share.py"
    return [plan(path, "the %jk_share magic", lambda _: text)]
