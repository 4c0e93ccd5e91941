"""Follow Markdown pages as their reader would, each in an empty folder, with the `hgb` on the PATH.

    python tests/follow_pages.py README.md docs/guide.md

- A block with a title, as in ```python title="my.py", is saved as that file.
- An `sh` block runs if a `text` block follows it, unless `<!-- slow -->` stands above it. A server is left
  running until the page ends, on a free port in place of 8000.
- Each line of the `text` block must be printed. Numbers, column widths, the order of lines and the marks of
  rank may differ, and `...` stands for anything.

It needs only the standard library, so that it runs beside a freshly installed wheel.
"""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

BLOCK = re.compile(
    r'^(?P<slow><!-- slow -->\n+)?```(?P<language>\w*)(?: title="(?P<file>.+?)")?\n(?P<text>.*?)^```\n'
    r"(?:\n```text\n(?P<shown>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
# A `p` is a number or "best", and a time of day may come without its seconds.
NUMBER = re.compile(r"\b[0-9a-f]{8,}\b|<?\d+([.,:]\d+)*(e-?\d+)?|\bbest\b")
SERVER, PORT, SECONDS_TO_START = "hgb serve", "8000", 120


class Block(NamedTuple):
    slow: str | None
    language: str
    file: str | None
    text: str
    shown: str | None


def blocks(page: Path) -> list[Block]:
    return [Block(**each.groupdict()) for each in BLOCK.finditer(page.read_text(encoding="utf-8"))]


def shape(line: str) -> str:
    words = NUMBER.sub("0", line).split()
    return " ".join(word for word in words if word.strip("-") and word not in ("*", "="))


def missing_lines(shown: str, printed: str) -> list[str]:
    shapes = [shape(line) for line in printed.splitlines()]

    def is_printed(line: str) -> bool:
        pattern = ".*".join(re.escape(shape(part)) for part in line.split("..."))
        return any(re.fullmatch(pattern, each) for each in shapes)

    return [line for line in shown.splitlines() if shape(line) and not is_printed(line)]


def follow(page: Path) -> None:
    """Print each command with its output, and exit at the first that fails or prints something else."""
    if not any(each.shown and not each.slow for each in blocks(page)):
        sys.exit(f"{page} shows no command with its output.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    with ExitStack() as stack:
        folder, home = (Path(stack.enter_context(TemporaryDirectory())) for _ in range(2))
        for block in blocks(page):
            if block.file:
                (folder / block.file).write_text(block.text, encoding="utf-8")
            elif block.shown and not block.slow:
                commands = block.text.replace(PORT, port)
                status, printed = _run(commands, block.shown, folder, home, stack)
                print(f"$ {commands}{printed}", flush=True)
                if status:
                    sys.exit(f"{page}: those commands ended with status {status}.")
                if missing := missing_lines(block.shown, printed):
                    sys.exit("\n".join([f"{page} shows lines that were not printed:", *missing]))


def _run(commands: str, shown: str, folder: Path, home: Path, stack: ExitStack) -> tuple[int | None, str]:
    """The exit status and the output. A server has no status, and runs until `stack` closes."""
    serves, log = commands.startswith(SERVER), home / f"{time.monotonic_ns()}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", "exec " * serves + commands],
            cwd=folder,
            env=os.environ | {"HGB_HOME": str(home), "no_proxy": "127.0.0.1"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    stack.callback(process.wait)
    stack.callback(process.terminate)
    if not serves:
        return process.wait(), log.read_text(encoding="utf-8")
    deadline = time.monotonic() + SECONDS_TO_START
    while True:
        time.sleep(0.1)
        status, printed = process.poll(), log.read_text(encoding="utf-8")
        if status is not None or not missing_lines(shown, printed) or time.monotonic() > deadline:
            return status, printed


if __name__ == "__main__":
    for name in sys.argv[1:]:
        follow(Path(name))
