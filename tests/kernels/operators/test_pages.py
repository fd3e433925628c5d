from scripts.generate_docs import DOCS, pages
from tensorpost_kernels.core.registry import OPERATORS


def test_every_operator_has_a_current_page_in_the_index():
    on_disk = {path: path.read_text("utf-8") for path in [DOCS / "operators.md", *(DOCS / "operators").glob("*.md")]}
    assert on_disk == pages(), "run `python -m scripts.generate_docs`"
    assert all(f"(operators/{name}.md)" in on_disk[DOCS / "operators.md"] for name in OPERATORS)
