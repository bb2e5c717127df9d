"""Which tests plain `pytest` runs. `pytest --full` runs them all.

The quick tier touches every feature once. It leaves out what is slow, and the repeats of a test
on further kinds of kernel and Spyder. Mark a test with `full` to keep it out.
"""

import zlib
from fnmatch import fnmatchcase

_KERNEL_LINES = ("ipykernel7", "spyder-kernels")
_FULL_ONLY_PARAMETERS = {"python3.8", "ipython7", "pyqt6", "6.2"}
# In these folders only the tests that are named here are quick. A `*` matches any text.
_SAMPLED = {
    "zoo": [
        "test_harm_is_noticed_and_reported_by_name[ipykernel7]",
        "test_nine_trials_in_ten_*",
        "test_reads_and_exec_*[databases-spyder-kernels]",
        "test_try_answers_*[databases-ipykernel7-*]",
    ],
    "spyder": ["test_press_paste_*", "test_the_pane_shows_the_agents_work*"],
}
_SLOW = []


def _matches(name, patterns):
    return any(fnmatchcase(name, pattern.replace("[", "[[]")) for pattern in patterns)


def _is_a_repeat(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if any(isinstance(v, str) and v in _FULL_ONLY_PARAMETERS for v in parameters.values()):
        return True
    # Half of the tests get each line, and always the same one.
    line = _KERNEL_LINES[zlib.crc32(item.originalname.encode()) % 2]
    return any(parameters.get(name, line) != line for name in ("session", "local_session"))


def is_quick(item):
    if item.get_closest_marker("full") or item.get_closest_marker("crowd"):
        return False
    if _is_a_repeat(item) or _matches(item.name, _SLOW):
        return False
    folder = item.path.parent.name
    if folder == "zoo" or "spyder" in item.fixturenames:
        return _matches(item.name, _SAMPLED[folder])
    return True
