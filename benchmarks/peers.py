"""jk beside jupyter-kernel-cli, kernelbox and jellycell."""

import subprocess
from itertools import count

from jupyter_client.manager import start_new_kernel
from timing import ENVIRONMENTS, JK, LARGE_DATA, command, heading, in_python_of, in_turns, row

import jk_cli

THEIR_JK = ENVIRONMENTS / "jupyter-kernel-cli/bin/jk"
KERNELBOX = ENVIRONMENTS / "kernelbox/bin/kernelbox"


def compare(what, peer, ours, theirs, rounds):
    ours, theirs = in_turns([ours, theirs], rounds)
    row(what, ours, peer, theirs, f"{theirs / ours:.1f}x")


def on_a_connection_file(file):
    words = ["eval", "1+1", "-f", file]
    compare(
        "`jk eval 1+1`", "jupyter-kernel-cli", command(JK, *words), command(THEIR_JK, *words), 20
    )
    with (
        in_python_of("benchmark", "import jk_cli as tool") as ours,
        in_python_of("jupyter-kernel-cli", "import jupyter_kernel_client as tool") as theirs,
    ):
        call = f"assert tool.eval_expression({file!r}, '1+1').result_python == 2"
        compare("One-shot `eval_expression`", "jupyter-kernel-cli", ours(call), theirs(call), 20)
    jk_cli.execute(file, LARGE_DATA)
    ours, theirs = (command(jk, "vars", "--json", "-f", file) for jk in (JK, THEIR_JK))
    compare("`jk vars --json`, large data", "jupyter-kernel-cli", ours, theirs, 8)
    sizes = len(ours()), len(theirs())
    row(
        "Its size (kB)",
        sizes[0] / 1e3,
        "jupyter-kernel-cli",
        sizes[1] / 1e3,
        f"{sizes[1] / sizes[0]:.1f}x",
    )


def on_own_kernels(file):
    named = ["exec", "--name", "shared", "1+1"]
    box = "import kernelbox as tool; kernel = tool.get_or_create('shared')"
    jelly = "from jellycell.run.kernel import Kernel; kernel = Kernel('python3'); kernel.start()"
    with (
        in_python_of(
            "benchmark", "import jk_cli as tool; kernel = tool.get_or_create('shared')"
        ) as ours,
        in_python_of("kernelbox", box) as kernelbox,
        in_python_of("jellycell", jelly, "kernel.stop()") as jellycell,
    ):
        call = "assert tool.execute(kernel, '1+1').return_value == '2'"
        compare("A call on an open kernel", "kernelbox", ours(call), kernelbox(call), 200)
        compare(
            "A call on an open kernel",
            "jellycell",
            ours(call),
            jellycell("kernel.execute('1+1')"),
            200,
        )
        theirs = command(KERNELBOX, *named)
        compare(
            "`jk eval 1+1`", "kernelbox exec", command(JK, "eval", "1+1", "-f", file), theirs, 20
        )
        compare("`jk exec --name`", "kernelbox exec", command(JK, *named), theirs, 20)
        names = count()

        def create(tool):
            return lambda: tool(f"tool.get_or_create('k{next(names)}')")()

        compare("Creating a kernel", "kernelbox", create(ours), create(kernelbox), 8)

        def start(tool, kernel_class):
            def timed():
                seconds = tool(f"new = {kernel_class}('python3'); new.start()")()
                tool("new.stop()")()
                return seconds

            return timed

        compare(
            "`Kernel.start`", "jellycell", start(ours, "tool.Kernel"), start(jellycell, "Kernel"), 8
        )


if __name__ == "__main__":
    heading("What", "jk (ms)", "Peer", "Peer (ms)", "Ratio")
    # jupyter-kernel-cli is given the kind of kernel that a user has: one on TCP.
    manager, _ = start_new_kernel(stderr=subprocess.DEVNULL)
    on_own_kernels(manager.connection_file)
    on_a_connection_file(manager.connection_file)
