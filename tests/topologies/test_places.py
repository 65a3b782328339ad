"""Finding the line of a key in a TOML file."""

import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ttp_input.places import line_of

TEXT = """\
title = "a = [b]"  # c = {d}, it's not a key
note = '''
size = 1
[[flows]]
'''
top . "with.dot" = 1
cables = [
    # [comment], with a comma
    { a = ["x", "y"], b = 'z\\' },
    {},
    { a = [
        "]",
    ], deep = { er = 2 } },
]
[[flows]]
size = 2
[[ flows ]]
empty = []
size = 3
[[flows.hops]]
[[flows.hops]]
port = 4
["my table".inner]
key = 5
"""


@pytest.mark.parametrize(
    ("keys", "line"),
    [
        (("title",), 1),
        (("top",), 6),
        (("top", "with.dot"), 6),
        (("cables",), 7),
        (("cables", 0, "b"), 9),
        (("cables", 1), 10),
        (("cables", 2), 11),
        (("cables", 2, "deep", "er"), 13),
        (("flows",), 15),
        (("flows", 0, "size"), 16),
        (("flows", 1), 17),
        (("flows", 1, "size"), 19),
        (("flows", 1, "hops", 1, "port"), 22),
        (("my table",), 23),
        (("my table", "inner", "key"), 24),
        (("size",), None),
        ((), None),
    ],
)
def test_a_key_is_found_on_its_own_line(keys, line):
    assert tomllib.loads(TEXT)
    assert line_of(TEXT, keys) == line


@settings(derandomize=True, deadline=None)
@given(st.text("[]{}=,#'\"\\\n a"))
def test_no_string_or_comment_is_taken_for_punctuation(text):
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    comment = text.replace("\n", "")
    start = f'a = """{escaped}""" #{comment}\nb = [{{ c = """{escaped}""" }},\n'
    document = start + "{ c = 1 }]\n"
    assert tomllib.loads(document)["b"][1] == {"c": 1}
    assert line_of(document, ("b", 1, "c")) == start.count("\n") + 1
