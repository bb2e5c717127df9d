from contextlib import contextmanager

import pytest

from support.environments import kernel_python
from zoo.exhibits import GROUPS
from zoo.twins import KernelLost, Twins


class Tour:
    """Goes through exhibits on one pair of kernels, and notes every check that fails."""

    def __init__(self, flavour, home):
        self._flavour, self._home = flavour, home
        self._pairs = 0
        self._twins = None
        self._faults = []
        self._last_visit_failed = False

    @contextmanager
    def visit(self, exhibit, doing):
        """Yields the twins with the exhibit set up, and a list to add faults to."""
        faults = []
        twins = self._set_up(exhibit)
        try:
            yield twins, faults
        except KernelLost as error:
            faults.append(str(error))
            self.end()
        self._last_visit_failed = bool(faults)
        self._faults += [f"{exhibit.name}, {doing}: {fault}" for fault in dict.fromkeys(faults)]

    def _set_up(self, exhibit):
        if self._twins:
            try:
                self._twins.set_up(exhibit)
                return self._twins
            except KernelLost as error:
                if not self._last_visit_failed:  # Otherwise this only follows from that.
                    self._faults.append(f"left by the visit before {exhibit.name}: {error}")
                self.end()
        self._pairs += 1
        self._twins = Twins(self._flavour, self._home / f"pair{self._pairs}")
        self._twins.set_up(exhibit)
        return self._twins

    def end(self):
        if self._twins:
            self._twins.end()
            self._twins = None

    def report(self):
        if self._faults:
            pytest.fail("\n".join([f"{len(self._faults)} faults:", *self._faults]), pytrace=False)


@pytest.fixture
def tour(line, home):
    kernel_python(f"{line}-zoo")  # Built here, outside the test's time limit.
    tour = Tour(f"{line}-zoo", home)
    yield tour
    tour.end()


@pytest.fixture
def exhibits(group, line, pytestconfig):
    wanted = pytestconfig.getoption("exhibit")
    return [e for e in GROUPS[group] if wanted in e.name and e.only_on in (None, line)]


def pytest_generate_tests(metafunc):
    if "group" in metafunc.fixturenames:
        wanted = metafunc.config.getoption("exhibit")
        groups = [name for name in GROUPS if any(wanted in e.name for e in GROUPS[name])]
        if not groups:
            raise pytest.UsageError(f"No exhibit has {wanted!r} in its name.")
        metafunc.parametrize("group", groups)
    if "line" in metafunc.fixturenames:
        metafunc.parametrize("line", ["ipykernel7", "spyder-kernels"])
