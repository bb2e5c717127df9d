"""`%jk_share` in JupyterLab, in a real browser and an environment without our package."""

import json
import subprocess

import nbformat
from playwright.sync_api import expect, sync_playwright

from support.environments import build, need_program
from support.shell import JK, eventually, jk, process_environment

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def test_an_agent_works_in_a_notebook_without_showing_in_it(home):
    chromium, python = need_program("chromium"), build("jupyterlab", ["jupyterlab"])
    jk("setup", "ipython")
    cells = map(nbformat.v4.new_code_cell, ["answer = 42", "%jk_share", "print('got', gift)"])
    kernelspec = {"name": "python3", "display_name": "Python 3"}
    notebook = nbformat.v4.new_notebook(cells=list(cells), metadata={"kernelspec": kernelspec})
    nbformat.write(notebook, home / "study.ipynb")
    command = [python, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--port=0", "--LabApp.news_url=", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with subprocess.Popen(command, env=process_environment()) as lab, sync_playwright() as driver:
        try:
            text = eventually(
                lambda: "".join(f.read_text() for f in home.glob("*/jpserver-*.json")), 90
            )
            server = json.loads(text)
            browser = driver.chromium.launch(executable_path=chromium, args=QUIET)
            page = browser.new_page(viewport={"width": 1200, "height": 900})
            page.set_default_timeout(90_000)
            page.goto(f"{server['url']}lab/tree/study.ipynb?token={server['token']}")
            page.get_by_text("| Idle").wait_for()
            page.get_by_text("answer = 42").click()
            for _ in range(2):
                page.keyboard.press("Shift+Enter")
            outputs = page.locator(".jp-Notebook .jp-OutputArea-output")
            expect(outputs.first).to_contain_text("outside the sandbox", timeout=90_000)
            prompt = outputs.first.inner_text()
            assert server["token"] not in prompt
            first = next(line for line in prompt.splitlines() if line.startswith(("jk ", JK)))
            assert "answer: int = 42" in subprocess.check_output(first, shell=True, text=True)
            assert jk("exec", "gift = 7; print('noise'); 1 / 0").returncode == 1
            page.keyboard.press("Shift+Enter")
            expect(outputs.last).to_contain_text("got 7", timeout=90_000)
            assert outputs.count() == 2
        finally:
            lab.kill()
