"""The manual's recipe for plain SSH, on a real sshd."""

import getpass
import json
import re
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from support.environments import ROOT, need, need_program
from support.ports import free_port
from support.shell import JK, eventually, jk, process_environment


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def test_the_recipe_in_the_manual(one_session, home):
    sshd = need(shutil.which("sshd") or shutil.which("sshd", path="/usr/sbin"), "sshd")
    ssh, port = need_program("ssh"), free_port()
    if getpass.getuser() == "root":
        with suppress(OSError):
            Path("/run/sshd").mkdir(exist_ok=True)  # Its service would have made it.
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (home / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {home}/user.pub\nPasswordAuthentication no\nSetEnv HOME={home}\n"
    )
    (home / "known").write_text(f"[127.0.0.1]:{port} {(home / 'host.pub').read_text()}")
    (home / "ssh_config").write_text(
        f"Host gpu-box\nHostName 127.0.0.1\nPort {port}\nIdentityFile {home}/user\n"
        f"IdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\nUserKnownHostsFile {home}/known\n"
    )
    manual = (ROOT / "docs" / "remote.md").read_text("utf-8")
    recipe = re.search(r"(?s)## Plain SSH.*?```sh\n(.*?)```", manual)[1]
    recipe = recipe.replace("REMOTE_FILE", str(one_session.file))
    one_session.run("x = 6")
    with subprocess.Popen([sshd, "-D", "-e", "-f", home / "sshd_config"]) as daemon:
        try:
            eventually(lambda: listens(port))
            script = f'ssh() {{ {ssh} -F {home}/ssh_config "$@"; }}\nPATH={Path(JK).parent}:$PATH\n'
            with open("log.txt", "w") as log:  # Not a pipe, which the tunnel would hold open.
                environment = process_environment(TMPDIR=str(home))
                done = subprocess.run(["bash", "-ec", script + recipe], env=environment, stdout=log)
            assert done.returncode == 0
            assert json.loads((home / "gpu-box.json").read_text())["transport"] == "ipc"
            assert jk("eval", "-f", "gpu-box.json", "x * 7").stdout == "42\n"
            with one_session.busy():
                assert jk("get", "-f", "gpu-box.json", "x").stdout == "6\n"
        finally:
            daemon.terminate()
