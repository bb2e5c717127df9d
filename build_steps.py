"""Puts the guest's name into the wheel, so that a call need not read each of its files."""

import importlib
import sys
from pathlib import Path

from setuptools.command.build_py import build_py


class Build(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            sys.path.insert(0, str(Path(__file__).parent))
            source = importlib.import_module("jk_cli.client.guest_source")
            Path(self.build_lib, "jk_cli", "guest", source.NAME_FILE).write_text(source.package())
