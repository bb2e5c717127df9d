import pytest
from desktop import Spyder


@pytest.fixture
def binding():
    return "pyqt5"


@pytest.fixture(params=["6.1", "6.2"])
def spyder(request, home, binding):
    """A Spyder to start. An error in the plugin, which Spyder would only log, fails the test."""
    app = Spyder(home, binding, request.param)
    try:
        yield app
        errors = app.ask("errors") if app.is_running() else []
        assert not [error for error in errors if "spyder_jk" in error]
        assert "/spyder_jk/" not in app.log(), app.log()
    finally:
        app.end()
