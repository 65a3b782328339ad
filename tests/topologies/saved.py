"""One text, as different people and programs would save it, and as accidents would damage it."""

from hypothesis import strategies as st

WAYS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "capitals": lambda text: text.upper().encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
    "tabs": lambda text: text.replace(" ", "\t ").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "latin-1 comment": lambda text: f"# caf\xe9\n{text}".encode("latin-1"),
}
#: For the formats that are rows of words.
SHEETS = {
    "title": lambda text: f"Experiment 3, second try\n\nsize share\n{text}",
    "commas": lambda text: text.replace(" ", ",").replace("\n", ",,\n,,\n"),
    "semicolons": lambda text: text.replace(" ", ";"),
    "quotes": lambda text: "".join('"' + line.replace(" ", '","') + '"\n' for line in text.splitlines()),
}
_ODD_WORDS = [
    "",
    "0",
    "1",
    "7",
    "-1",
    "1e999",
    "nan",
    "9" * 25,
    "x",
    "\n",
    "\u0663",
    "\u00b2",
    "[]",
    '""',
    "{}",
    "true",
]


@st.composite
def damaged(draw, text):
    """`text` with a few words replaced, and perhaps cut short."""
    words = text.replace("\n", " \n ").split(" ")
    for _ in range(draw(st.integers(1, 3))):
        words[draw(st.integers(0, len(words) - 1))] = draw(
            st.sampled_from(_ODD_WORDS) | st.sampled_from(words)
        )
    return " ".join(words[: draw(st.none() | st.integers(0, len(words)))])
