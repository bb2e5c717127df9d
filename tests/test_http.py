"""`jk serve`, as a real process."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from jk_cli.servers.http_models import Outcome
from support.sessions import Gate
from support.shell import process_environment, start_jk


@pytest.fixture
def http():
    with start_jk("serve", "--port", "0", "--json") as server:
        try:
            facts = json.loads(server.stdout.readline())
            headers = {"Authorization": f"Bearer {facts['token']}"}
            with httpx.Client(
                base_url=facts["url"], headers=headers, timeout=60, trust_env=False
            ) as client:
                yield client
        finally:
            server.kill()


def test_a_kernels_life(http):
    assert http.base_url.host == "127.0.0.1"
    assert http.post("/kernels", json={"name": "a"}).json()["created"] is True
    assert http.post("/sessions/a").json()["created"] is False
    result = http.post("/kernels/a/execute", json={"code": "x = 41; x + 1"}).json()
    assert (result["result_python"], {*result, "attempts"}) == (42, set(Outcome.model_fields))
    bash = {"code": "echo hi", "language": "bash"}
    assert http.post("/kernels/a/execute", json=bash).json()["stdout"] == "hi\n"
    retries = {"code": "1 / 0", "replacement_codes": ["y", "x"], "max_attempts": 3}
    retried = http.post("/kernels/a/execute/retry", json=retries).json()
    assert [a["ename"] for a in retried["attempts"]] == ["ZeroDivisionError", "NameError", None]
    assert http.post("/kernels/a/restart").json()["state"] == "idle"
    assert http.post("/kernels/a/execute", json={"code": "x"}).json()["ename"] == "NameError"
    assert "Created" in http.post("/sessions/b/execute", json={"code": "1"}).json()["warnings"][0]
    assert [kernel["name"] for kernel in http.get("/kernels").json()] == ["a", "b"]
    assert http.delete("/kernels/a").status_code == 200
    assert http.get("/kernels/a").status_code == 404
    assert http.post("/kernels/a/execute", json={"code": "1"}).status_code == 404
    unnamed = http.post("/kernels").json()["name"]
    assert set(http.delete("/kernels").json()["destroyed"]) == {"b", unnamed}


def test_a_slow_cell_blocks_nothing_else(http):
    gate = Gate()
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(http.post, "/sessions/a/execute", json={"code": gate.code})
        gate.wait_until_entered()
        assert http.get("/kernels/a").json()["state"] == "busy"
        assert http.post("/sessions/b/execute", json={"code": "2"}).json()["result_python"] == 2
        assert http.post("/kernels/a/interrupt").json()["interrupted"] is True
        assert slow.result().json()["ename"] == "KeyboardInterrupt"


def test_every_kernel_route_needs_the_token(http):
    paths = http.get("/openapi.json").json()["paths"]
    assert paths.pop("/health")
    for path, methods in paths.items():
        for method in methods:
            for credentials in ("", "Bearer wrong", "Bearer é".encode()):
                options = {"headers": {"Authorization": credentials}, "json": {"code": "1"}}
                assert http.request(method, path.format(name="a"), **options).status_code == 401
    for page in ("/health", "/docs", "/redoc"):
        assert http.get(page, headers={"Authorization": ""}).status_code == 200


def test_foreign_hosts_origins_and_large_bodies_are_refused(http):
    for header in ({"Host": "evil.example"}, {"Origin": "http://evil.example"}, {"Origin": "null"}):
        assert http.get("/kernels", headers=header).status_code == 403
    assert http.get("/kernels", headers={"Origin": str(http.base_url)}).status_code == 200
    for body in (b" " * (17 << 20), iter([b" " * (1 << 20)] * 17)):
        assert http.post("/sessions/a/execute", content=body).status_code == 413
    assert http.post("/kernels", json={"name": "../x"}).status_code == 422
    assert http.get("/kernels").json() == []


def test_the_schema_with_schemathesis(http, home):
    # One name, and harmless code: every example would otherwise start a kernel or run noise.
    (home / "hooks.py").write_text(
        "import schemathesis\n"
        "@schemathesis.hook\n"
        "def before_call(context, case, kwargs):\n"
        "    body = case.body if isinstance(case.body, dict) else {}\n"
        "    if isinstance(body.get('code'), str):\n"
        "        body['code'] = '1'\n"
        "    if isinstance(body.get('replacement_codes'), list):\n"
        "        body['replacement_codes'] = ['1'] * len(body['replacement_codes'])\n"
    )
    (home / "schemathesis.toml").write_text('[parameters]\n"path.name" = "a"\n')
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    checks += ",response_schema_conformance,unsupported_method,ignored_auth"
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"]
    command += ["run", f"{http.base_url}/openapi.json", "--checks", checks, "--seed", "1"]
    command += ["--phases", "fuzzing", "--max-examples", "8", "--suppress-health-check", "all"]
    command += ["--header", f"Authorization: {http.headers['Authorization']}"]
    environment = process_environment(SCHEMATHESIS_HOOKS="hooks", PYTHONPATH=str(home))
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Tested: 12" in done.stdout
