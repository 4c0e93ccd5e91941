"""The commands that the manual shows. `.ci/run` also runs the quick ones, with follow_pages.py."""

import shlex
from pathlib import Path

import click
import pytest

from hgb.cli import main
from tests.follow_pages import blocks, follow, missing_lines

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TABLE = (
    "model  f1       p\n-----  -------  ------\ngat    93.46 *  best\nrgcn   9.7      <0.001\nSaved in a\n"
)


def parse(command, words):
    """Fails on an unknown command or flag, but opens none of the files that the words name."""
    context = click.Context(command)
    _, rest, _ = command.make_parser(context).parse_args(words)
    if isinstance(command, click.Group) and rest:
        parse(command.resolve_command(context, rest)[1], rest[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_flag_that_a_page_shows_exists(page):
    text = "".join(each.text for each in blocks(page) if each.language == "sh").replace("\\\n", "")
    for line in text.splitlines():
        if line.startswith("hgb "):
            parse(main, shlex.split(line, comments=True)[1:])


@pytest.mark.parametrize("line", ["runs", "run --sead 1", "datasets infos", "datasets info D --jsn"])
def test_a_wrong_command_or_flag_is_found(line):
    with pytest.raises(click.UsageError):
        parse(main, line.split())


@pytest.mark.parametrize(
    ("shown", "fits"),
    [
        ("model f1 p\nrgcn  92.72 *  best\ngat  91.00 =  0.3", True),
        ("...\ngat  93.46 ...\nSaved in ...", True),
        ("model  f1", False),
        ("gat  93.46", False),
        ("gcn  93.46 ...", False),
        ("Saved in b", False),
    ],
)
def test_shown_output_must_have_the_printed_shape(shown, fits):
    assert (not missing_lines(shown, TABLE)) == fits


def test_a_time_on_the_full_minute_fits_one_with_seconds():
    assert not missing_lines("Closed at 2030-06-30 20:29:30 UTC.", "Closed at 2031-01-01 00:52 UTC.")


@pytest.mark.parametrize(
    ("commands", "fault"),
    [("cat a.txt", None), ("echo other", "were not printed"), ("false\ncat a.txt", "status 1")],
)
def test_a_page_is_followed_until_it_goes_wrong(tmp_path, commands, fault):
    (page := tmp_path / "page.md").write_text(
        '```text title="a.txt"\n2 lines\n```\n\n<!-- slow -->\n```sh\nfalse\n```\n\n```text\nnever\n```\n\n'
        f"```sh\n{commands}\n```\n\n```text\n1 lines\n```\n"
    )
    if fault:
        with pytest.raises(SystemExit, match=fault):
            follow(page)
    else:
        follow(page)
