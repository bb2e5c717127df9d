import pytest
import wine


@pytest.fixture
def windows(share_of_the_machine):
    """The tests that use this share one Wine, so each must be marked `crowd`."""
    wine.install()
    yield
    wine.end_everything()
