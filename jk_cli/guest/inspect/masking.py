"""Hides what looks like a credential: by its name, its shape, or its place in a URL."""

from __future__ import annotations

import re
from typing import Iterator

MASK = "<masked>"

_NAME = re.compile(
    r"(?:^|[^a-z])(?:pass(?:word|wd|phrase)?s?|pwd?|secrets?|token|credentials?|creds|"
    r"auth(?:orization)?|cookie|(?:api|access|secret|private|signing|license|account)[_-]?keys?)"
    r"(?:$|[^a-z])|[a-z]_key$|(?:passw(?:or)?d|apikey|token|secret)$"
    # Too many ordinary words end in "pass" to take them all.
    r"|(?:db|my|sql|pg|user|admin|root|ftp|ssh|smtp|mail|proxy|app|key|store)(?:pass|pwd?)$"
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
# After a port and a slash, an @ is part of the path.
_URL_PASSWORD = re.compile(r"""(://[^\s/:@'"]{0,200}:)(?!\d{1,5}/)[^\s'"]{1,500}(?=@)""")
# A user with no password, and too long to be a person's name.
_URL_TOKEN = re.compile(r"(https?://)(?:[\w.~%+=-]{16,500}|(?=[a-zA-Z]{0,15}\d)\w{8,15})(?=@)")
# In a URL's query, these names are enough.
_SIGNED = re.compile(r"""([?&](?:key|sig|(?:x-\w{1,9}-)?signature)=)[^\s&#'"\\]+""", re.I)
# In the `repr` of a text, a line ends in a backslash and a letter.
_ESCAPED_BREAK = re.compile(r"\\[nrt]")
# `name = "text"`, `"name": "text"`, `d["name"] = "text"` and `name: str = "text"`.
_QUOTED = re.compile(
    r"""(?<![\w-])([\w-]{1,80})(?=(['"]?\]?(?:: ?str)? {0,9}[=:] {0,9}[rbf]?)"""
    r"""('{3}|"{3}|['"])(.{1,5000}?)(?:\3|$))""",
    re.MULTILINE,
)
_AFTER_A_LABEL = re.compile(r"""['"], (?:(['"])(.{1,5000}?)\1|[\w.]{1,200}[,)\[])""")
# `?token=text`, `Pwd=text;`, `a=1,password=text` and `%env NAME=text`.
_BARE = re.compile(
    r"""(?:^|(?<=[?&;,\s'"]))([\w-]{1,80})=(?!=)([^\s&;'"(),]{1,5000})(?=[\s&;,'"]|$)"""
)
# A line of YAML or of an INI file, or a header.
_LINE = re.compile(
    r"""(?:^|(?<=['"]))[ \t]{0,40}(?:- )?([\w.-]{1,80})(: {1,9}| {1,9}= {1,9})"""
    r"""([^\s'"][^\n\r'"]{0,500})""",
    re.MULTILINE,
)
# What Python has in that place: a call, an item, an attribute, a number or a type.
_CODE = re.compile(r"[\w.]*[(\[{]|[a-zA-Z_]\w*\.[a-zA-Z_]|(?:str|bytes|int|bool|None|True|False)\b")
_NETRC = re.compile(r"\b(?:machine|login)\s{1,40}\S{1,200}\s{1,40}password\s{1,40}([^\s'\"]+)")
# `["--token", "text"]`.
_ARGUMENT = re.compile(r"""['"]--?([\w-]{1,80})['"],\s{0,40}(['"])(?!-)([^\n]{1,5000}?)\2""")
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

_MAY_ASSIGN = re.compile("[=:,%-]|password")


def is_secret_name(name: object) -> bool:
    if not issubclass(type(name), str):
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str.__str__(name)[:200]).lower()
    return bool(_NAME.search(words)) and not _NOT_SECRET_KEY.search(words)


def _secrets_in(text: str) -> Iterator[tuple[int, int]]:
    # Of the same length, so that places in it are places in the text.
    lines = _ESCAPED_BREAK.sub(lambda match: "\t\t" if match[0] == "\\t" else "\n\n", text)
    for source in {text, lines}:
        for match in _QUOTED.finditer(source):
            if is_secret_name(match[1]):
                # In `print("token:", "text")`, that quote closes the label.
                labelled = _AFTER_A_LABEL.match(source, match.start(3))
                if not labelled or labelled[2]:
                    yield labelled.span(2) if labelled else match.span(4)
    for match in _BARE.finditer(lines):
        if is_secret_name(match[1]) and match[2] not in (match[1], "None"):
            yield match.span(2)
    for match in _LINE.finditer(lines):
        # In source code, `token = other` only names a variable.
        is_in_a_text = match[2][0] == ":" or lines != text
        if is_in_a_text and is_secret_name(match[1]) and not _CODE.match(match[3]):
            yield match.span(3)
    for match in _NETRC.finditer(lines):
        yield match.span(1)
    for match in _ARGUMENT.finditer(text):
        if is_secret_name(match[1]):
            yield match.span(3)
    for match in _SPACED.finditer(text):
        if is_secret_name(match[1]):
            yield match.span(2)
    for match in _PAIR.finditer(text):
        if is_secret_name(match[2]) and match[2][0] != "-":
            yield match.span(4)
    for match in _LOGIN.finditer(text):
        if is_secret_name(match[1]) or match[1] == "login":
            yield match.span(4)


def mask_text(text: str) -> str:
    text = _SHAPE.sub(MASK, text)
    for in_a_url in (_URL_PASSWORD, _URL_TOKEN, _SIGNED):
        text = in_a_url.sub(rf"\1{MASK}", text)
    if not _MAY_ASSIGN.search(text):
        return text
    pieces, position = [], 0
    for start, end in sorted(_secrets_in(text)):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join(pieces) + text[position:]
