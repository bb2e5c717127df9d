"""Property tests of the encodings and parsers that jk has of its own."""

import ast
import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st
from jupyter_client.session import Session

from jk_cli import ConnectionFileError, InvalidRequest
from jk_cli.client.json_cap import dumps
from jk_cli.guest import json_form
from jk_cli.guest.inspect import names
from jk_cli.guest.inspect.masking import mask_text
from jk_cli.guest.inspect.values import Encoder
from jk_cli.render import terminal_text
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
    with suppress(wire.BadMessage):
        framing.unpack(altered)
        assert altered == frames


@given(python_values)
def test_values_arrive_exactly(value):
    with suppress(json_form.NoJsonForm):  # Two NaN keys become one.
        arrived = json_form.decode(json.loads(json.dumps(Encoder().encode(value))))
        assert repr(arrived) == repr(value)


@given(st.frozensets(st.integers() | st.text()))
def test_sets_arrive_as_sets(value):
    assert json_form.decode(Encoder().encode([value, set(value)])) == [value, set(value)]


@given(
    st.dictionaries(
        st.sampled_from([1, "1", 1.5, "1.5", None, "null", False, "false"]), python_values
    )
)
def test_the_json_form_is_strict_and_loses_no_key(value):
    with suppress(json_form.NoJsonForm):
        assert len(json.loads(dumps(json_form.to_json(value)))) == len(value)


@given(pieces_of("{", "}", '"shell_port"', ":", "1", ",", "[", '"ip"', "null", '"', "\n"))
def test_any_connection_text_is_read_or_refused(text):
    with suppress(ConnectionFileError):
        assert set(connection.PORTS) < set(connection.parse(text, "it"))


@given(st.text(), st.text(), st.text(st.characters(categories=["L", "N", "P"])))
def test_connection_info_is_found_in_any_text(before, after, key):
    info = {**dict.fromkeys(connection.PORTS, 5), "key": key}
    assert connection.parse(f"{before}\n{json.dumps(info)}\n{after}", "it")["key"] == key


@given(pieces_of("a", ".", "[", "]", "(", ")", "1", "'k'", ":", "-", ",", "f'{b}'", " ", ":=", "*"))
def test_an_accepted_name_can_run_nothing(text):
    harmless = (
        "Expression Name Attribute Subscript Constant Slice Tuple List UnaryOp USub UAdd Load"
    )
    with suppress(InvalidRequest):
        nodes = list(ast.walk(ast.parse(names.check(text).strip(), mode="eval")))
        assert {type(node).__name__ for node in nodes} <= set(harmless.split())
        assert sum(isinstance(node, ast.Name) for node in nodes) == 1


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
