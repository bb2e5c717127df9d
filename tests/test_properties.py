"""Property tests of the encodings and parsers that jk has of its own."""

import ast
import json

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from jupyter_client.session import Session

from jk_cli import ConnectionFileError
from jk_cli.client.json_cap import dumps
from jk_cli.guest import json_form, terminal_text
from jk_cli.guest.inspect import names
from jk_cli.guest.inspect.masking import mask_text
from jk_cli.guest.inspect.values import Encoder
from jk_cli.render.transcript import Transcript
from jk_cli.setup import json_edit
from jk_cli.transport import connection, wire

plain = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
)
documents = st.recursive(
    plain, lambda x: st.lists(x) | st.dictionaries(st.text(), x), max_leaves=10
)
objects = st.dictionaries(st.text(), documents, max_size=4)
keys = st.recursive(
    plain | st.binary() | st.floats() | st.complex_numbers(allow_nan=False) | st.just(3**3000),
    lambda x: st.tuples(x, x),
    max_leaves=4,
)
python_values = st.recursive(
    keys, lambda x: st.lists(x) | st.tuples(x) | st.dictionaries(keys, x, max_size=3), max_leaves=10
)
schemes = st.sampled_from(["hmac-sha256", "hmac-sha512", "hmac-md5"])


def pieces_of(*fragments):
    return st.lists(st.sampled_from(fragments) | st.text(max_size=2), max_size=25).map("".join)


@given(objects, st.text(), schemes)
def test_framing_agrees_with_jupyter_client(content, key, scheme):
    ours, theirs = wire.Framing(key, scheme), Session(key=key.encode(), signature_scheme=scheme)
    frames = ours.pack(wire.new_message("x_request", content, "session"))
    assert theirs.deserialize(theirs.feed_identities(frames)[1])["content"] == content
    route, message = ours.unpack(theirs.serialize(theirs.msg("x_reply", content), ident=b"route"))
    assert (route, message["content"]) == ([b"route"], content)


@given(objects, st.integers(1, 5), st.binary())
def test_an_altered_frame_is_refused(content, index, replacement):
    framing = wire.Framing("key", "hmac-sha256")
    frames = framing.pack(wire.new_message("x", content, "session"))
    altered = [*frames[:index], replacement, *frames[index + 1 :]]
    assume(altered != frames)
    assert framing.unpack(frames)[1]["content"] == content
    with pytest.raises(wire.BadMessage):
        framing.unpack(altered)


def nan_keys_collide(value):
    """After JSON, all NaNs are one object, so keys that differ only in their NaNs become one."""
    if isinstance(value, dict):
        with_nan = [key for key in value if "nan" in repr(key)]
        return len(with_nan) > 1 or any(map(nan_keys_collide, value.values()))
    return isinstance(value, (list, tuple)) and any(map(nan_keys_collide, value))


def after_the_wire(value):
    return json_form.decode(json.loads(json.dumps(Encoder().encode(value))))


@given(python_values.filter(lambda value: not nan_keys_collide(value)))
def test_values_arrive_exactly(value):
    assert repr(after_the_wire(value)) == repr(value)


def test_keys_that_would_become_one_are_refused():
    with pytest.raises(json_form.NoJsonForm):
        after_the_wire({float("nan"): 1, float("nan"): 2})


@given(st.frozensets(st.integers() | st.text()))
def test_sets_arrive_as_sets(value):
    assert json_form.decode(Encoder().encode([value, set(value)])) == [value, set(value)]


JSON_KEYS = {
    1: "1",
    "1": "1",
    1.5: "1.5",
    "1.5": "1.5",
    None: "null",
    "null": "null",
    False: "false",
}


@given(st.dictionaries(st.sampled_from(list(JSON_KEYS)), documents))
def test_the_json_form_is_strict_and_loses_no_key(value):
    expected = {JSON_KEYS[key]: item for key, item in value.items()}
    if len(expected) == len(value):
        assert json.loads(dumps(json_form.to_json(value))) == expected
    else:
        with pytest.raises(json_form.NoJsonForm):
            json_form.to_json(value)


@given(pieces_of("{", "}", '"shell_port"', ":", "1", ",", "[", '"ip"', "null", '"', "\n"))
def test_text_that_lacks_a_port_is_refused(text):
    with pytest.raises(ConnectionFileError):
        connection.parse(text, "it")


@given(st.text(), st.text(), st.text(st.characters(categories=["L", "N", "P"])))
def test_connection_info_is_found_in_any_text(before, after, key):
    info = {**dict.fromkeys(connection.PORTS, 5), "key": key}
    assert connection.parse(f"{before}\n{json.dumps(info)}\n{after}", "it")["key"] == key


@given(pieces_of("a", ".", "[", "]", "(", ")", "1", "'k'", ":", "-", ",", "f'{b}'", " ", ":=", "*"))
@example("a.b[1:, 'k'][-1]")
@example("a[f(1)]")
def test_an_accepted_name_can_run_nothing(text):
    harmless = (
        "Expression Name Attribute Subscript Constant Slice Tuple List UnaryOp USub UAdd Load"
    )
    try:
        variable, _ = names.parse(text)
    except ValueError:
        assert text != "a.b[1:, 'k'][-1]"
        return
    nodes = list(ast.walk(ast.parse(text.strip(), mode="eval")))
    assert {type(node).__name__ for node in nodes} <= set(harmless.split())
    assert [node.id for node in nodes if isinstance(node, ast.Name)] == [variable]


@given(
    st.lists(
        pieces_of("\x1b", "[", "31m", "]", "\x07", "\r", "\n", "\b", "\x1b[K", "ab"), max_size=6
    )
)
def test_cleaning_leaves_no_control_code_wherever_the_stream_was_cut(chunks):
    cleaner = terminal_text.LineCleaner()
    cleaned = "".join(map(cleaner.feed, chunks)) + cleaner.rest()
    assert cleaned == terminal_text.clean("".join(chunks))
    assert not set(cleaned) & set("\x1b\r\b")


@given(st.lists(st.text("ab\n", max_size=400)), st.integers(400, 900))
def test_the_cap_keeps_the_ends_and_loses_nothing(chunks, cap):
    shown, whole = [], "".join(chunks)
    transcript = Transcript(cap, lambda _, text: shown.append(text), "run")
    for chunk in chunks:
        transcript.write("stdout", chunk)
        transcript.flush()
    cut, text = transcript.finish(), "".join(shown)
    transcript.close()
    assert (cut, len(text) <= cap) == (len(whole) > cap, True)
    assert (text[:50], text[-50:]) == (whole[:50], whole[-50:])
    if cut:
        with open(transcript.path) as file:
            assert file.read() == whole


@given(
    st.text(st.characters(categories=["L", "N"]), min_size=8),
    st.sampled_from(
        [
            "password = '{}'",
            'f(api_key="{}")',
            "{{'token': '{}'}}",
            "https://u:{}@h/",
            "h/?a=1&token={}&b=2",
            "%env API_TOKEN {}",
            "%set_env DB_PASSWORD = {}",
            "!tool --password {} --fast",
            "os.environ.setdefault('OPENAI_API_KEY', '{}')",
            "os.getenv('HF_TOKEN', default='{}')",
            "get(url, auth=('me', '{}'))",
            "get(url, auth=HTTPBasicAuth(user, '{}'))",
            "smtp.login('me', '{}')",
            "[('user', 'me'), ('password', '{}')]",
        ]
    ),
)
def test_masking(secret, form):
    assert mask_text(form.format(secret)) == form.format("<masked>")


@given(objects, st.sampled_from([None, 2, "\t"]), objects.filter(bool))
def test_a_json_edit_changes_one_member_and_can_be_undone(document, indent, value):
    text = json.dumps({"first": 1, **document}, indent=indent)
    edited = json_edit.put(text, ["mcpServers", "jk"], value)
    assert json.loads(edited) == {"first": 1, **document, "mcpServers": {"jk": value}}
    assert json_edit.put(edited, ["mcpServers", "jk"], None) == text
