import pytest
from desktop import Spyder

from support.environments import STAND_INS


@pytest.fixture
def binding():
    return "pyqt5"


@pytest.fixture(params=["6.1", "6.2"])
def spyder(request, home, binding, monkeypatch):
    """A Spyder to start. An error in the plugin, which Spyder would only log, fails the test."""
    if request.param == "6.2":  # Each Spyder accepts only its own release of spyder-kernels.
        monkeypatch.setitem(STAND_INS, "spyder-kernels", "spyder-kernels-3.2")
    app = Spyder(home, binding, request.param)
    try:
        yield app
        errors = app.ask("errors") if app.is_running() else []
        assert not [error for error in errors if "spyder_jk" in error]
        assert not [error for error in errors if "_handle_kernel_info_reply" in error]
        assert "/spyder_jk/" not in app.log(), app.log()
    finally:
        app.end()
