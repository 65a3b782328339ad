"""Opening the page, and reading what it shows."""

import re

import pytest

#: A Mininet fabric takes long to start, so most tests that need one use one browser.
IN_CHROMIUM = pytest.mark.parametrize("browser", ["chromium"], indirect=True)
_ROWS = """(root) =>
  [...root.querySelectorAll("tr:has(td)")].map((row) => [...row.cells].map((cell) => cell.textContent))"""
_PIXELS = """(canvas, name) => {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const [r, g, b] = getComputedStyle(probe).color.match(/\\d+/g).map(Number);
  const { painted } = canvas;
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  canvas.painted = painted;
  let found = 0;
  for (let n = 0; n < data.length; n += 4)
    found += data[n] === r && data[n + 1] === g && data[n + 2] === b && data[n + 3] === 255;
  return found;
}"""


def show(page, place):
    page.goto(place if isinstance(place, str) else place.as_uri())
    page.wait_for_selector("body[data-ready]")


def await_text(page, selector, text):
    page.locator(selector, has_text=text).first.wait_for()


def pixels(page, colour, canvas=".fabric"):
    """How many of the first canvas's pixels have exactly the colour of one of the style sheet's variables."""
    return page.locator(canvas).first.evaluate(_PIXELS, colour)


def painted(page, kind, canvas=".fabric"):
    """The texts, discs or lines of the first canvas, as spy.js has noted them."""
    return page.locator(canvas).first.evaluate("(canvas, kind) => canvas.painted[kind]", kind)


def words_on(page, canvas=".fabric"):
    return [each["text"] for each in painted(page, "texts", canvas)]


def drops_drawn(page):
    return sum(int(text[1:].replace(",", "")) for text in words_on(page) if re.fullmatch(r"\W[\d,]+", text))


def broken_lines(page):
    return sum(line["dashed"] for line in painted(page, "lines"))


def rows_of(page, table):
    """Of the first table that the selector finds, without its head."""
    return page.locator(table).first.evaluate(_ROWS)


def figures_of(page):
    pane = page.locator(".pane").first
    return dict(
        zip(pane.locator("dt").all_text_contents(), pane.locator("dd").all_text_contents(), strict=True)
    )


def as_on_the_page(text):
    return text.replace(" -> ", " → ").replace(" us", " µs")
