"""The README and the manual, as a reader uses them: links are followed, and commands are pasted."""

import importlib.util
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt

from tests.support import PATIENCE_S, command
from ttp_lab.cli import app
from ttp_p4.program import BUILT_IN

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
GUIDE = sorted((ROOT / "docs" / "guide").glob("*.md"))
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
#: A newcomer reads the whole guide, so it must fit in half an hour. Details go in the reference.
GUIDE_WORDS = 6000
COMMANDS = typer.main.get_command(app).commands
#: These lines install the project, or need root or Docker. Other tests cover them.
NOT_RUN = ("make ", ". .venv/", "sudo ", "docker ")
#: p4c takes too long, and tests/p4 runs it. For unedited sources its output is the committed one.
STAND_INS = {"ttpfabric build mine/fabric.p4": f"cp -r {shlex.quote(str(BUILT_IN))} mine/build"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    spans = (span for token in tokens(page) for span in token.children or ())
    targets = (span.attrs.get("href") or span.attrs.get("src") for span in spans)
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    headings = (found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_shell(token):
    return token.type == "fence" and token.info in ("", "sh")


def shell_lines(token):
    return token.content.replace("\\\n", "").splitlines()


def sections(page):
    """The tokens under each heading."""
    found, grouped = tokens(page), {}
    for at, token in enumerate(found):
        if token.type == "heading_open":
            section = grouped[found[at + 1].content] = []
        section.append(token)
    return grouped


def follow(section, folder):
    """Does what the text says in a folder with the clone's files. Gives each command's output."""
    for name in ("examples", "p4src"):
        (folder / name).symlink_to(ROOT / name)
    define = f'ttpfabric() {{ {shlex.join(command())} "$@"; }}\n'
    outputs, prose = [], ""
    for token in section:
        if token.type == "inline":
            prose = token.content
        elif token.info in ("python", "toml"):
            (folder / re.search(r"Save this as\s`(.+?)`", prose)[1]).write_text(token.content)
        elif is_shell(token):
            pasted = [line for line in shell_lines(token) if not line.startswith(NOT_RUN)]
            outputs += [paste(define + STAND_INS.get(line, line), folder) for line in pasted]
    return outputs


def paste(script, folder):
    done = subprocess.run(script, shell=True, cwd=folder, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


def has_rootless_command(section):
    return any(line.startswith("ttpfabric ") for t in section if is_shell(t) for line in shell_lines(t))


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not leads_somewhere(link)] == []


def test_the_guide_stays_short():
    assert 0 < sum(len(page.read_text(encoding="utf-8").split()) for page in GUIDE) <= GUIDE_WORDS


def test_the_readmes_table_lists_every_page():
    spans = (span for token in sections(README)["Manual"] for span in token.children or ())
    listed = {ROOT / span.attrs["href"] for span in spans if span.type == "link_open"}
    assert set(PAGES) - listed == {README}


@each_page
def test_every_ttpfabric_command_in_a_block_has_only_words_that_it_takes(page):
    for line in (line for token in tokens(page) if is_shell(token) for line in shell_lines(token)):
        if not (found := re.match(r"(?:sudo )?(?:\.venv/bin/)?ttpfabric (\w+)([^#&|]*)", line)):
            continue
        assert not re.search(r"\w {2,}\w", found[2]), f"a comment needs its #: {line}"
        known = COMMANDS[found[1]]
        context = known.context_class(known, **known.context_settings)
        _, left_over, _ = known.make_parser(context).parse_args(shlex.split(found[2]))
        assert context.allow_extra_args or not left_over, line


@pytest.mark.parametrize(
    ("page", "heading"),
    [
        pytest.param(page, heading, id=f"{page.stem}: {heading}")
        for page in (README, *GUIDE)
        for heading, section in sections(page).items()
        if has_rootless_command(section)
    ],
)
def test_the_commands_of_a_section_run_as_written(page, heading, tmp_path):
    if page.stem == "pytorch" and not importlib.util.find_spec("torch"):
        pytest.skip("PyTorch is not installed: run `make torch`")
    assert "over ideal" in follow(sections(page)[heading], tmp_path)[-1]
