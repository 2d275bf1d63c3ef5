"""Every result in every format, read back with independent parsers."""

import csv
import io
import json

import pytest
from bs4 import BeautifulSoup
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import symctmc as sc
from symctmc.documents import formats
from symctmc.documents.blocks import Heading, Item, ItemList, Number, Paragraph, Table
from symctmc.documents.document import Document
from symctmc.documents.formats import Content, Format, select_writer
from symctmc.expressions.alignment import align_columns
from symctmc.teaching.steps.titles import read_title

MACHINE = "machine --set lambda=1 --set mu=2 --initial up"
MARKUP_TOKENS = [*r"\`*_[]()<>|$&~#!-+=.:a1é ", "<b>", "&amp;", "](x)", "www.", "http://", "**", "1. ", "---"]
MARKUP = st.lists(st.sampled_from(MARKUP_TOKENS), min_size=1, max_size=8).map("".join).map(str.strip).filter(bool)


def parse_page(content, suffix):
    if suffix == ".md":
        content = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(content)
    return BeautifulSoup(content, "html.parser")


@pytest.mark.parametrize("suffix", [".md", ".html"])
@given(text=MARKUP)
@example(text="<script>alert(1)</script>")
@example(text="lambda**2*mu/(k_on + _k_)")
def test_text_is_displayed_literally_in_every_block(suffix, text):
    blocks = [
        Heading(text),
        Paragraph(text),
        ItemList([Item(text)]),
        Table([[text], [text], [Number(text)]], title=text),
    ]
    page = parse_page(select_writer(f"out{suffix}")(Document(blocks)), suffix)
    elements = page.find_all(["h2", "p", "li", "th", "td"])
    assert [element.name for element in elements] == ["h2", "p", "li", "h2", "th", "td", "td"]
    assert [element.get_text().strip() for element in elements] == [text] * len(elements)
    assert not any(element.find() for element in elements)


@pytest.mark.parametrize("suffix", [".md", ".html"])
@pytest.mark.parametrize(
    "command",
    [
        "solve machine",
        f"grade {MACHINE} values.txt",
        "fit paths log.csv --derived",
        f"study {MACHINE} -T 5 --replications 20 --workers 1",
    ],
)
def test_result_has_the_tables_of_its_csv(run, tmp_path, command, suffix):
    (tmp_path / "values.txt").write_text("0.667\n0.333\n")
    (tmp_path / "log.csv").write_text("time,state\n0,up\n1,down\n3,up\n8,up\n")
    run(f"{command} -o out.csv")
    run(f"{command} -o out{suffix}")
    expected_rows = list(csv.reader(io.StringIO((tmp_path / "out.csv").read_text(encoding="utf-8"))))
    table = parse_page((tmp_path / f"out{suffix}").read_text(encoding="utf-8"), suffix).table
    rows = [[cell.get_text() for cell in row.find_all(["th", "td"])] for row in table.find_all("tr")]
    assert rows[0] == expected_rows[0]
    assert [row[:2] for row in rows] == [row[:2] for row in expected_rows]


@pytest.mark.parametrize("suffix", [".md", ".html"])
def test_verification_has_its_verdict_and_nested_evidence(run, tmp_path, suffix):
    [statement] = run(f"verify cycle --only albert.lemma-6.4 --json -o out{suffix}")["statements"]
    page = parse_page((tmp_path / f"out{suffix}").read_text(encoding="utf-8"), suffix)
    assert "albert.lemma-6.4: holds" in page.get_text()
    assert statement["claim"] in page.get_text()
    assert page.select("li li")


@pytest.mark.parametrize("command", ["verify -o out.csv", "verify -o out.tex", "derive machine -o out.json"])
def test_unsuitable_format_is_rejected(run, command):
    assert ".md" in run(command, expect=2)


def test_new_format_needs_only_a_writer(run, tmp_path, monkeypatch):
    def count_blocks(document):
        return json.dumps(len(document.blocks))

    monkeypatch.setitem(formats.FORMATS, ".count", Format(count_blocks, Content.TEXT))
    run("solve machine -o result.count")
    sc.derive(sc.models.machine(), "model").save(tmp_path / "handout.count")
    assert (tmp_path / "result.count").read_text() == "2"
    assert int((tmp_path / "handout.count").read_text()) > 2


def test_columns_are_aligned_by_display_width():
    rows = [["中", "1"], ["abc", "22"]]
    assert align_columns(rows) == ["中   1", "abc  22"]
    assert align_columns(rows, justify="right") == [" 中   1", "abc  22"]


def test_long_cell_does_not_widen_its_column():
    assert align_columns([["a", "1"], ["long", "2"]], max_column_width=3) == ["a  1", "long  2"]


@given(title=MARKUP.map(lambda text: " ".join(text.split())))
@example(title="Q&A: Задача 1, <b>50%</b> of $5")
def test_a_title_is_plain_text_in_html_and_markdown(title):
    document = Document([], title=read_title(title), has_math=True)
    for suffix in (".html", ".md"):
        heading = parse_page(select_writer(f"page{suffix}")(document), suffix).h1
        assert list(heading.children) == [title]
