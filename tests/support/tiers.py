"""Which tests plain `pytest` runs. `pytest --full` runs them all.

The quick tier touches every feature once. It leaves out what is slow, and the repeats of a test
on further kinds of kernel and Spyder. Mark a test with `full` to keep it out.
"""

import zlib
from fnmatch import fnmatchcase

_KERNEL_LINES = ("ipykernel7", "spyder-kernels")
_FULL_ONLY_PARAMETERS = {"python3.8", "ipython7", "pyqt6", "6.2"}
# Of the zoo, and of the tests that start Spyder, only these are quick. `*` matches any text.
_SAMPLED = [
    "test_harm_is_noticed_and_reported_by_name[ipykernel7]",
    "test_nine_trials_in_ten_*",
    "test_reads_and_exec_*[databases-spyder-kernels]",
    "test_try_answers_*[databases-ipykernel7-*]",
    "test_press_paste_*",
    "test_the_pane_shows_the_agents_work*",
]
# These take seconds each, or an environment or program that nothing else needs.
_SLOW = [
    "test_100_mb_of_output_*",
    "test_200000_lines_*",
    "test_a_busy_r_kernel",
    "test_a_garbage_collection_at_any_moment_*",
    "test_a_jupyterhub",
    "test_a_kernel_gateway",
    "test_a_kernel_in_another_language",
    "test_a_kernel_lost_during_a_run[restart]",
    "test_a_kernel_lost_during_a_run[shutdown]",
    "test_a_kernel_that_exits_at_once",
    "test_a_kernel_with_windows_open_*",
    "test_a_long_cell_a_hung_kernel_*",
    "test_a_stopped_server",
    "test_an_agent_works_in_a_notebook_*",
    "test_an_idle_client_of_a_dead_kernel_*",
    "test_examples[own-kernels.md]",
    "test_only_exec_replaces_a_named_kernel_*",
    "test_other_kinds_of_connection*spyder-kernels]",
    "test_the_cap_holds_*mode1]",
    "test_the_idle_timeout_*[ir-*",
    "test_the_schema_with_schemathesis",
    "test_the_servers_rate_limit_*",
    "test_torch",
    "test_a_failing_command_in_a_bash_kernel",
    "test_a_progress_bar_that_is_a_widget_*",
    "test_ask_holds_each_change_*",
    "test_changes_to_scientific_objects_*",
    "test_describe_needs_little_memory*",
    "test_long_work_reports_progress_*",
    "test_the_idle_timeout_*",
    "test_*[mute]",
]


# These files try many cases of one feature. A third of their tests are quick, always the same.
_THINNED = """
    test_exporting test_frames test_looking test_output_owners test_remote test_remote_faults
    test_states test_trying test_trying_copies test_trying_reach test_trying_safely test_undo
    test_scripts
"""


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
    if item.path.parent.name == "zoo" or "spyder" in item.fixturenames:
        return _matches(item.name, _SAMPLED)
    return item.path.stem not in _THINNED.split() or zlib.crc32(item.name.encode()) % 3 == 0
