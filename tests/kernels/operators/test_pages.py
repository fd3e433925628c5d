from scripts.generate_docs import DOCS, pages
from scripts.operator_bounds import UNNAMED, bound_in_words
from tensorpost_kernels.core.registry import BUILT_IN, OPERATORS


def test_every_operator_has_a_current_page_in_the_index():
    on_disk = {path: path.read_text("utf-8") for path in [DOCS / "operators.md", *(DOCS / "operators").glob("*.md")]}
    assert on_disk == pages(), "run `python -m scripts.generate_docs`"
    assert all(f"(operators/{name}.md)" in on_disk[DOCS / "operators.md"] for name in OPERATORS)


def test_every_page_names_its_bound():
    assert [name for name, operator in BUILT_IN.items() if bound_in_words(operator) == UNNAMED] == []
