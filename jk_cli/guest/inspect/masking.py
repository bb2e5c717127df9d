"""Hides what looks like a credential: by its name, its shape, or its place in a URL."""

from __future__ import annotations

import re
from typing import Iterator

MASK = "<masked>"

_NAME = re.compile(
    r"(?:^|[^a-z])(?:pass(?:word|wd|phrase)?s?|pwd?|secrets?|token|credentials?|creds|"
    r"auth(?:orization)?|cookie|(?:api|access|secret|private|signing|license|account)[_-]?keys?)"
    r"(?:$|[^a-z])|[a-z]_key$|(?:password|apikey|authtoken|secret)$"
)
_NOT_SECRET_KEY = re.compile(
    r"(?:sort|group|primary|foreign|join|merge|cache|dict|col|column|row|index|id|partition|lookup"
    r"|batch|label|target|data|layer|obs|time|public)_key$"
)
_SHAPE = re.compile(
    r"\b(?:sk|pk|rk)[-_][A-Za-z0-9_-]{20,}|\b(?:gh[pousr]_|github_pat_|glpat-|hf_)[\w-]{20,}"
    r"|\b(?:AKIA|ASIA)[0-9A-Z]{16}|\bxox[a-z]-[\w-]{10,}|\bAIza[\w-]{30,}"
    r"|\beyJ[\w-]{8,2000}\.[\w-]{8,}(?:\.[\w-]*)?|"
    r"(?:(?<=Bearer )|(?<=Authorization: Basic ))[\w.~+/-]{12,}=*"
    r"|-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[\s\S]*?(?:-----END[A-Z ]*-----|\Z)"
)
_URL_PASSWORD = re.compile(r"(://[^\s/:@'\"]{0,200}:)[^\s/'\"]{1,500}(?=@)")
# `name = "text"`, `"name": "text"`, `d["name"] = "text"` and `name: str = "text"`.
_QUOTED = re.compile(
    r"""(?<![\w-])([\w-]{1,80})(?=(['"]?\]?(?:: ?str)? {0,9}[=:] {0,9}[rbf]?)"""
    r"""('{3}|"{3}|['"])(.{1,5000}?)(?:\3|$))""",
    re.MULTILINE,
)
# `?token=text`, `Pwd=text;` and `%env NAME=text`.
_BARE = re.compile(r"""(?:^|(?<=[?&; '"]))([\w-]{1,80})=([^\s&;'"(),]+)(?=[\s&;'"]|$)""")


# `%env NAME text` and `--password text`.
_SPACED = re.compile(
    r"""(?:%(?:set_)?env +|(?<![\w-])--)([\w-]{1,80})(?:[ \t]+|[ \t]*=[ \t]*)"""
    r"""(?![-=])(\"[^\"\n]*\"|'[^'\n]*'|\S+)"""
)
# `setdefault("NAME", "text")`, and pairs such as `("password", "text")`.
_PAIR = re.compile(
    r"""[(\[]\s*(['"])([\w-]{1,80})\1\s*,\s*(?:default=)?[rbf]?(['"])(.{1,5000}?)\3\s*[)\]]"""
)
# `auth=("user", "text")`, `HTTPBasicAuth("user", "text")` and `login("user", "text")`.
_LOGIN = re.compile(
    r"""(?<![\w-])([\w-]{1,80})(?=(['"]?\]? {0,9}[=:] {0,9})?[(\[]\s*[^,()\n]{1,200},"""
    r"""\s*[rbf]?(['"])(.{1,5000}?)\3)"""
)

_MAY_ASSIGN = re.compile("[=:,%-]")


def is_secret_name(name: object) -> bool:
    if not issubclass(type(name), str):
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str.__str__(name)[:200]).lower()
    return bool(_NAME.search(words)) and not _NOT_SECRET_KEY.search(words)


def _secrets_in(text: str) -> Iterator[tuple[int, int]]:
    for match in _QUOTED.finditer(text):
        if is_secret_name(match[1]):
            yield match.span(4)
    for match in _BARE.finditer(text):
        if is_secret_name(match[1]):
            yield match.span(2)
    for match in _SPACED.finditer(text):
        if is_secret_name(match[1]):
            yield match.span(2)
    for match in _PAIR.finditer(text):
        if is_secret_name(match[2]):
            yield match.span(4)
    for match in _LOGIN.finditer(text):
        if is_secret_name(match[1]) or match[1] == "login":
            yield match.span(4)


def mask_text(text: str) -> str:
    text = _URL_PASSWORD.sub(rf"\1{MASK}", _SHAPE.sub(MASK, text))
    if not _MAY_ASSIGN.search(text):
        return text
    pieces, position = [], 0
    for start, end in sorted(_secrets_in(text)):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join(pieces) + text[position:]
