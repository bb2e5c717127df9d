"""The kinds of sample that kernel authors test with, replayed through `jk exec`."""

import pytest

from support.environments import need_program

SAMPLES = {
    "ipykernel7": {
        "stdout": "print('hello, world')",
        "stderr": "import sys; print('oops', file=sys.stderr)",
        "error": "raise ValueError('boom')",
        "result": "6 * 7",
        "html": "from IPython.display import HTML; display(HTML('<b>test</b>'))",
        "image": "import matplotlib.pyplot as plt; plt.plot([1, 2]);",
        "pager": "sum?",
        "clear": "from IPython.display import clear_output; print(1); clear_output(); print(2)",
    },
    "R": {
        "stdout": "cat('hello, world\\n')",
        "stderr": "message('oops')",
        "error": "stop('boom')",
        "result": "6 * 7",
        "html": "IRdisplay::display_html('<b>test</b>')",
        "image": "plot(1:2)",
        "pager": "?sum",
        "clear": "cat(1); IRdisplay::clear_output(wait = FALSE); cat(2, '\\n', sep = '')",
    },
}


@pytest.mark.parametrize("flavour", SAMPLES)
def test_samples(start_session, flavour):
    if flavour == "R":
        need_program("R")
    session = start_session(flavour)
    done = {name: session.jk("exec", code) for name, code in SAMPLES[flavour].items()}
    assert [name for name in done if done[name].returncode] == ["error"]
    assert done["stdout"].stdout == "hello, world\n"
    assert done["stderr"].stderr.startswith("oops\n")
    assert "boom" in done["error"].stderr
    assert done["result"].stdout.endswith("42\n")
    assert done["html"].stdout == "<b>test</b>\n"
    assert done["image"].stdout.startswith("[image: ")
    assert "sum" in done["pager"].stdout
    assert done["clear"].stdout == "2\n"
