"""Runs the examples of a page, in the current folder: `python tests/pages.py PAGE URL`.

It needs only the standard library, so that it also runs in a clean install.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

DOCUMENTED_URL = "http://127.0.0.1:8000"
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
# With a plain `curl` a refused call would still count as a success.
STRICT_CURL = 'curl() { command curl --fail-with-body --no-progress-meter "$@"; }\n'


def examples_of(page):
    """The language, line and text of each `python` and `sh` block."""
    text = page.read_text(encoding="utf-8")
    return [
        (block[2], text.count("\n", 0, block.start(3)), textwrap.dedent(block[3]))
        for block in FENCE.finditer(text)
        if block[2] in ("python", "sh")
    ]


def run_page(page, url):
    """Python blocks share one namespace. Each `sh` block has a shell of its own, and stops at the first failure."""
    namespace = {"__name__": "__main__"}
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, line, text in examples_of(page):
        text = text.replace(DOCUMENTED_URL, url)
        if language == "python":
            exec(compile("\n" * line + text, page, "exec"), namespace)
        else:
            done = subprocess.run(["bash", "-euo", "pipefail", "-c", STRICT_CURL + text], env=env, timeout=300)
            assert done.returncode == 0, f"{page}:{line}: the block ended with status {done.returncode}"


if __name__ == "__main__":
    run_page(Path(sys.argv[1]), sys.argv[2])
