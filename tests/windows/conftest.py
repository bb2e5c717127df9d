import pytest
import wine

from support.environments import need_x86


@pytest.fixture
def windows(share_of_the_machine):
    """The tests that use this share one Wine, so each must be marked `crowd`."""
    need_x86()
    wine.install()
    yield
    wine.end_everything()
