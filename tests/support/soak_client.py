"""One of the soak test's clients. Run alone, it makes library calls until it is killed."""

import os
import random
import sys
import time
import uuid
from pathlib import Path

import jk_cli


def note(file, line):
    with open(Path.home() / file, "a") as stream:
        stream.write(line + "\n")


def marked_code(owner):
    """An expression that records each time that it runs, prints a token and returns it."""
    token = f"{owner}-{uuid.uuid4().hex}"
    return token, f"mark({token!r})"


def one_call(client, owner, dice):
    token, code = marked_code(owner)
    kind = dice.choices(
        [
            "eval",
            "exec",
            "unnumbered",
            "error",
            "hasty",
            "detach",
            "try",
            "get",
            "vars",
            "undo",
            "cell",
        ],
        [30, 5, 15, 10, 8, 2, 1, 18, 7, 2, 2],
    )[0]
    if kind == "get":
        assert client.get_variable("steady").result_python == [1, 2, 3]
    elif kind == "vars":
        assert "steady" in [entry["name"] for entry in client.list_variables().result_python]
    elif kind == "cell":
        assert client.get_history(cell="last").result_python["by"] == "user"
    elif kind == "undo":
        # It may take back another client's change, or find that they have taken back ours.
        assert client.execute("counts[0] += 1; counts[1] -= 1", store_history=False).undoable
        assert client.undo().ename in (None, "CannotUndo")
        assert client.eval_expression("counts[0] + counts[1]").result_python == 0
        note("undone", token)
    elif kind == "try":
        os.environ["JK_TRY_ISOLATION"] = dice.choices(["auto", "copies"], [4, 1])[0]
        result = client.try_code("steady.clear(); len(steady)")
        assert result.result_python == 0
        note("routes", result.isolation)
    else:
        result = (
            client.eval_expression(code)
            if kind == "eval"
            else client.execute(
                f"{code}; 1 / 0" if kind == "error" else code,
                store_history=kind == "exec",
                detach=kind == "detach",
                timeout=dice.uniform(0.001, 0.02) if kind == "hasty" else 60,
            )
        )
        if not result.started:
            assert kind == "hasty"
            note("never", token)
            return
        if result.status in ("running", "timeout"):
            result = client.wait(result.msg_id)
        expected = ("ZeroDivisionError", None) if kind == "error" else (None, token)
        assert (result.stdout, result.ename, result.result_python) == (token + "\n", *expected)
        note("answered", token)


if __name__ == "__main__":
    owner = sys.argv[1]
    dice = random.Random(owner)
    with jk_cli.connect(name="soak") as client:
        while True:
            one_call(client, owner, dice)
            note("calls", str(time.time()))
