"""Hides what looks like a credential: by its name, its shape, or its place in a URL."""

from __future__ import annotations

import re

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
    r"|\beyJ[\w-]{8,2000}\.[\w-]{8,}(?:\.[\w-]*)?|(?<=Bearer )[\w.~+/-]{12,}=*"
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


def is_secret_name(name: object) -> bool:
    if not isinstance(name, str):
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name[:200]).lower()
    return bool(_NAME.search(words)) and not _NOT_SECRET_KEY.search(words)


def mask_text(text: str) -> str:
    text = _URL_PASSWORD.sub(rf"\1{MASK}", _SHAPE.sub(MASK, text))
    if "=" not in text and ":" not in text:
        return text
    pieces, position = [], 0
    for match in _QUOTED.finditer(text):
        if match.start(4) >= position and is_secret_name(match[1]):
            pieces += [text[position : match.start(4)], MASK]
            position = match.end(4)
    text = "".join(pieces) + text[position:]
    return _BARE.sub(lambda m: f"{m[1]}={MASK}" if is_secret_name(m[1]) else m[0], text)
