import pytest
from desktop import Spyder, spyder_python


@pytest.fixture
def binding():
    return "pyqt5"


@pytest.fixture
def spyder(home, binding):
    """A Spyder to start. An error in the plugin, which Spyder would only log, fails the test."""
    spyder_python(binding)
    app = Spyder(home, binding)
    try:
        yield app
        errors = app.ask("errors") if app.is_running() else []
        assert not [error for error in errors if "spyder_jk" in error]
        assert "/spyder_jk/" not in app.log(), app.log()
    finally:
        app.end()
