"""Every example in the README and the docs runs, and every link between them leads somewhere.

A page whose examples need more than the `test` extra names its marker, as in `<!-- needs: peers -->`.
"""

import re
from pathlib import Path

import pytest

from tests.conftest import running_server
from tests.pages import FENCE, examples_of, run_page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def as_parameter(page):
    needs = re.findall(r"<!-- needs: (\w+) -->", page.read_text(encoding="utf-8"))
    return pytest.param(page, id=str(page.relative_to(ROOT)), marks=[getattr(pytest.mark, name) for name in needs])


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("docs")) as server:
        yield server.url


@pytest.mark.parametrize("page", [as_parameter(page) for page in PAGES if examples_of(page)])
def test_the_examples_run(page, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page, url)


def test_the_readme_has_examples_in_both_languages():
    assert {language for language, _, _ in examples_of(PAGES[0])} == {"python", "sh"}


@pytest.mark.parametrize(
    "block", ["python\nassert False", "sh\nfalse | cat\ntrue", "sh\ncurl http://127.0.0.1:8000/no"]
)
def test_a_failing_example_is_noticed(block, url, tmp_path):
    (tmp_path / "page.md").write_text(f"```{block}\n```\n")
    with pytest.raises(AssertionError):
        run_page(tmp_path / "page.md", url)


def test_links_lead_to_files():
    broken = [
        f"{page.name}: {target}"
        for page in PAGES
        for target in re.findall(r"\]\(([^)#:\s]+)[)#]", re.sub("`.*?`", "", FENCE.sub("", page.read_text("utf-8"))))
        if not (page.parent / target).exists()
    ]
    assert not broken
