"""A Jupyter server's address, its token and its REST API."""

from __future__ import annotations

import http.client
import ipaddress
import json
import os
import ssl
from contextlib import closing, suppress
from functools import cached_property
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urljoin, urlsplit

from jk_cli import sandbox, settings
from jk_cli.errors import InvalidRequest, KernelClientError, KernelUnreachable, WrongKey

REQUEST_SECONDS = 10

# The pages of JupyterLab and Notebook, which follow the base URL in a browser's address.
_PAGES = {"lab", "doc", "tree", "notebooks", "nbclassic", "consoles", "edit", "login", "api"}
# Every kind of server gives this to anyone whose token it accepts.
_ALWAYS_ALLOWED = "kernelspecs"


class Refused(KernelUnreachable):
    """The address and the token are right, but the server turns this request down."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _place(url: str) -> list[object]:
    """The scheme, host and port, then each step of the path as a server would read it."""
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    steps = unquote(parts.path).replace("\\", "/").split("/")
    return [parts.scheme, (parts.hostname or "").encode("idna"), port, *filter(None, steps)]


def _may_have_the_token(url: str) -> bool:
    """A command can name any URL, so only the environment says where its token belongs."""
    if _is_loopback(urlsplit(url).hostname or ""):
        return True
    place = _place(url)
    for named in settings.text("JK_SERVERS").replace(",", " ").split():
        with suppress(ValueError):
            # With the path, since on a hub the next folder is another person's server.
            if place[: len(base := _place(named))] == base and ".." not in place:
                return True
    return False


class Server:
    """`url` is the base URL. It never holds the token."""

    def __init__(self, url: str, token_in_url: str = "") -> None:
        self.url, self._parts = url, urlsplit(url)
        variables = ["JUPYTER_TOKEN", "JUPYTERHUB_API_TOKEN"]
        if "/user/" in self._parts.path:
            variables.reverse()
        tokens = {"the URL": token_in_url, **{name: settings.text(name) for name in variables}}
        self._source = next((source for source in tokens if tokens[source].strip()), None)
        self._withheld = None
        if self._source in variables and not _may_have_the_token(url):
            self._withheld, self._source = self._source, None
        self._token = tokens[self._source].strip() if self._source else ""
        if not (self._token.isascii() and self._token.isprintable()):
            raise InvalidRequest(f"The token in {self._source} is not plain text. Copy it again.")
        self.headers = {"Authorization": f"token {self._token}"} if self._token else {}

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def connect(self, seconds: float) -> http.client.HTTPConnection:
        """An open connection, for a request or for a WebSocket."""
        secure = self._parts.scheme == "https"
        address = (self._parts.hostname or "", self._parts.port or (443 if secure else 80))
        proxy = _proxy_for(self._parts.scheme, *address)
        host, port = proxy[0] if proxy else address
        connection = (
            http.client.HTTPSConnection(host, port, timeout=seconds, context=self._tls)
            if secure
            else http.client.HTTPConnection(host, port, timeout=seconds)
        )
        if proxy:
            connection.set_tunnel(*address, headers=proxy[1])
        try:
            connection.connect()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise self._explain_failure(error, bool(proxy)) from None
        return connection

    def exchange(
        self, method: str, path: str, body: object = None, seconds: float = REQUEST_SECONDS
    ) -> tuple[http.client.HTTPResponse, Any]:
        """The response, and its JSON or None. No redirect is followed, so the token stays here."""
        with closing(self.connect(seconds)) as connection:
            try:
                data = None if body is None else json.dumps(body)
                connection.request(method, f"{self._parts.path}api/{path}", data, self.headers)
                response = connection.getresponse()
                text = response.read()
            except (OSError, http.client.HTTPException) as error:
                raise self._explain_failure(error) from None
        try:
            return response, json.loads(text)
        except ValueError:
            return response, None

    def request(
        self, method: str, path: str, body: object = None, seconds: float = REQUEST_SECONDS
    ) -> Any:
        response, document = self.exchange(method, path, body, seconds)
        status = response.status
        if status == 204 or (status < 300 and document is not None):
            return document
        if self._withheld and 300 <= status < 400:  # To a login page.
            raise self._explain_token()
        if 300 <= status < 400:
            raise self._explain_redirect(response.getheader("Location", ""))
        if status in (424, 502, 503, 504):
            raise KernelUnreachable(
                f"The server at {self.url} is not running: the hub or proxy in front of it "
                f"answers {status}. Ask the user to start it."
            )
        if path != _ALWAYS_ALLOWED:
            self.request("GET", _ALWAYS_ALLOWED)  # Is it this request, or the token or address?
            said = document.get("message") if isinstance(document, dict) else None
            reason = self._quoted(said or response.reason)
            raise Refused(f"The server at {self.url} answers {status} ({reason}).", status)
        if status in (401, 403):
            raise self._explain_token()
        raise KernelUnreachable(
            f"There is no Jupyter API at {self.url} (HTTP {status}). Give the address of an open "
            "notebook, as the browser shows it; on a hub it has /user/NAME/ in it."
        )

    def _quoted(self, text: object) -> str:
        """What the other end said, which may repeat what we sent."""
        line = " ".join(str(text).split())
        if self._token:
            line = line.replace(self._token, "...").replace(quote(self._token), "...")
        return line[:200]

    def _explain_token(self) -> WrongKey:
        if self._withheld:
            return WrongKey(
                f"The server at {self.url} needs a token. jk sends the one in {self._withheld} "
                "only to this machine and to the servers in JK_SERVERS. If this server is the "
                "user's, ask them to add its address there. Do not set it yourself."
            )
        cause = f"rejects the token in {self._source}" if self._source else "needs a token"
        return WrongKey(
            f"The server at {self.url} {cause}. Ask the user to set JUPYTER_TOKEN to the one that "
            "`jupyter server list` shows, or JUPYTERHUB_API_TOKEN to one from the hub's Token page."
        )

    def _explain_redirect(self, location: str) -> KernelClientError:
        with suppress(ValueError):
            location = urljoin(self.url, location)
        where = self._quoted(location.partition("?")[0])
        if "/hub/" in where and where.startswith(f"{self._parts.scheme}://{self._parts.netloc}/"):
            return KernelUnreachable(
                f"A hub answers at {self.url}, but the user's server is not running there. Ask "
                "the user to start it, and give its address, which has /user/NAME/ in it."
            )
        return KernelUnreachable(
            f"{self.url} redirects to {where}, and jk sends the token only to the address that "
            "it is given. If that is the server's real address, give it to --server."
        )

    def _explain_failure(self, error: Exception, by_proxy: bool = False) -> KernelClientError:
        if isinstance(error, ssl.SSLCertVerificationError):
            return KernelUnreachable(
                f"The TLS certificate of {self.url} cannot be verified ({error.verify_message}), "
                "so nothing was sent. For a private authority, set SSL_CERT_FILE to its PEM file."
            )
        if name := sandbox.blocking(error):
            return sandbox.refusal(name)
        if isinstance(error, ConnectionRefusedError) and not by_proxy:
            return KernelUnreachable(
                f"Nothing listens at {self.url}: the server is not running, or the tunnel to it "
                "is closed. Ask the user to start it."
            )
        route = f" through the proxy in {self._parts.scheme.upper()}_PROXY" if by_proxy else ""
        return KernelUnreachable(
            f"No answer from {self.url}{route} ({self._quoted(error)}). Check the network, the "
            "address, and whether it should start with http or https."
        )


def _proxy_for(scheme: str, host: str, port: int) -> tuple[tuple[str, int], dict[str, str]] | None:
    """The address of the proxy that the environment names, and the headers for it."""
    proxy = os.environ.get(f"{scheme}_proxy") or os.environ.get(f"{scheme.upper()}_PROXY")
    if not proxy or host in ("localhost", "127.0.0.1", "::1"):
        return None
    from base64 import b64encode
    from urllib.request import proxy_bypass

    if proxy_bypass(f"{host}:{port}"):
        return None
    try:
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if parts.scheme != "http" or not parts.hostname:
            raise ValueError
        address = (parts.hostname, parts.port or 80)
    except ValueError:
        raise InvalidRequest(
            f"{scheme.upper()}_PROXY must look like http://HOST:PORT. Correct it, or add {host} "
            "to NO_PROXY."
        ) from None
    login = b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
    return address, {"Proxy-Authorization": f"Basic {login}"} if parts.username else {}


def locate(url: str) -> tuple[Server, str | None]:
    """The server behind an address copied from a browser, and the notebook that it shows."""
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna").decode()
        if parts.scheme not in ("http", "https") or parts.username is not None or parts.port == 0:
            raise ValueError
        if not host or not host.isprintable() or " " in host:
            raise ValueError
        steps = [quote(step, safe="%@:+,=") for step in parts.path.split("/") if step]
    except ValueError:
        # The URL is not repeated: it may hold the token.
        raise InvalidRequest(
            "--server takes an http:// or https:// address with no user name or password, such as "
            "http://localhost:8888/. The token goes in JUPYTER_TOKEN."
        ) from None
    origin = f"{parts.scheme}://{f'[{host}]' if ':' in host else host}"
    origin += f":{parts.port}" if parts.port else ""
    token = parse_qs(parts.query).get("token", [""])[-1]

    def server_at(end: int) -> Server:
        return Server("/".join([origin, *steps[:end], ""]), token)

    # A base URL may itself have a step such as "lab", so the server settles where it ends.
    ends = [n for n, step in enumerate(steps) if step in _PAGES and steps[n - 1 : n] != ["user"]]
    ends.append(len(steps))
    end = next((n for n in ends if len(ends) == 1 or _has_api(server_at(n))), ends[0])
    page = [unquote(step) for step in steps[end:]]
    start = next((n + 1 for n, step in enumerate(page) if step in ("tree", "notebooks")), len(page))
    path = "/".join(page[start:])
    return server_at(end), path if path.endswith(".ipynb") else None


def _has_api(server: Server) -> bool:
    response, document = server.exchange("GET", "status")
    return document is not None and response.status in (200, 401, 403)
