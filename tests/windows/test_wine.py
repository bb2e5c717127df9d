"""Runs tests in Windows' own Python under Wine, against the installed wheel."""

import warnings

import pytest
import wine
from selection import EXHIBITS, IN_CI

SECONDS = 600


def test_the_selected_tests_exist():
    for name in IN_CI:
        file, _, function = name.partition("[")[0].partition("::")
        assert f"def {function}" in (wine.ROOT / "tests" / file).read_text(), name


@pytest.mark.crowd
@pytest.mark.timeout(1400)
def test_under_wine(windows, tmp_path):
    # -P keeps the source folder off the path.
    command = [wine.PYTHON / "python.exe", "-P", "-m", "pytest", "--full", "-n", "2", "-v"]
    command += ["--tb=short", "--durations=0", "-p", "no:schemathesis", "-W", "ignore"]
    command += [
        "--exhibit",
        EXHIBITS,
        "-o",
        f"cache_dir={wine.on_windows(tmp_path)}",
        *(f"tests/{t}" for t in IN_CI),
    ]
    code, output = wine.run(*command, seconds=SECONDS)
    if code == 1:  # Now and then, Wine fails to start a process.
        warnings.warn(f"Some tests needed a second attempt:\n{output}", stacklevel=1)
        code, output = wine.run(*command, "--last-failed", seconds=SECONDS)
    print(output)
    assert code == 0, output
    assert " skipped" not in output.splitlines()[-1]
