import random
import re

from markdown_it import MarkdownIt

from kernelmatrix.output import markdown

PIECES = [*"`|\\*_[]()<>&!#~ \n", "``", "<b>", "](x)", "&amp;", "@you", "#12", "http://x", "a", "a_b", "\x1b"]


def test_whatever_is_in_a_cell_stays_text_in_that_cell():
    parser, chance = MarkdownIt("commonmark").enable(["table", "strikethrough"]), random.Random(0)
    for _ in range(1000):
        value = "".join(chance.choices(PIECES, k=chance.randint(1, 8)))
        tokens = parser.parse(markdown.table(("a", "b", "c"), [(markdown.code(value), markdown.text(value), "end")]))
        code, text, end = (each.children for each in [each for each in tokens if each.type == "inline"][3:])
        flat = " ".join(value.replace("\x1b", "\\x1b").split())
        assert "".join(each.content for each in code) == flat and end[0].content == "end"
        assert {each.type for each in text} <= {"text", "code_inline"}
        assert re.sub("[` ]", "", "".join(each.content for each in text)) == re.sub("[` ]", "", flat)
        assert not any("@you" in each.content for each in text if each.type == "text")


def test_a_page_stays_within_its_limit_and_says_so():
    page = markdown.page(["## Verdict", "é" * 100, "tail"], 150, "the log")
    assert len(page.encode()) <= 150 and page.split("\n\n")[:2] == ["## Verdict", "tail"] and "cut short" in page
