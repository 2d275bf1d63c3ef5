"""Handouts and reports, in a real browser and a real TeX. Tests are skipped if the program is missing."""

import re
import shutil
import subprocess
from itertools import combinations, permutations

import pytest

import symctmc as sc
from symctmc.documents import unicode_math
from symctmc.documents.blocks import Equation, EquationGroup, Figure, Paragraph, Table
from symctmc.documents.diagram import ELLIPSIS, layout_diagram
from symctmc.documents.handout import Handout, concatenate_handouts

LABELS = "<b>up</b>", "50%_&#", "Réparé", r"$\x$ ^~{"
MODELS = {
    "two": sc.models.machine,
    "four": lambda: sc.Chain({(1, 2): 2, (2, 1): 1, (2, 3): 0.3, (3, 4): 1, (4, 1): 2, (3, 2): 1}),
    "five": lambda: sc.Chain.generic(5),
    "stiff": sc.models.ion_channel,
    "reducible": lambda: sc.Chain({(0, 1): "a", (0, 3): 2, (1, 2): 1, (2, 1): "1/tau"}),
    "labels": lambda: sc.Chain(
        dict(zip(zip(LABELS, LABELS[1:] + LABELS[:1], strict=True), ["k_on", 1, 1, "alarm"], strict=True))
    ),
}
TEXTBOOK_TOPICS = ["classes", "balance", "jump-chain", "kolmogorov"]
HANDOUTS = {
    **{f"albert-{name}": lambda name=name: sc.derive(MODELS[name](), "albert") for name in MODELS},
    **{name: lambda name=name: sc.derive(MODELS[name](), TEXTBOOK_TOPICS) for name in ("two", "four", "reducible")},
    "default": lambda: sc.derive(MODELS["labels"]()),
    "hidden": lambda: sc.derive(sc.HiddenChain(sc.models.cycle(), [0, 1, "c"], "sigma")),
    "large": lambda: sc.derive(sc.models.queue(30, 1, 1, 2)),
    "theorem": lambda: sc.derive(theorem="6.5"),
    "questions": lambda: sc.exercise(7, states=4).questions,
    "solution": lambda: sc.exercise(7, states=4).solution,
}


@pytest.fixture(scope="module", params=HANDOUTS)
def handout(request):
    return HANDOUTS[request.param]()


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    api = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_on_phone(browser, tmp_path):
    """Open the file that ``write`` saves, and check that it makes no request and fits the viewport."""
    page = browser.new_page(viewport={"width": 360, "height": 700})
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))

    def open_page(write):
        write(path := tmp_path / "page.html")
        page.goto(path.as_uri())
        page.evaluate("document.fonts.ready.then(() => 0)")
        assert [url for url in requested_urls if not url.startswith("data:")] == [path.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator("script").count() == 0
        return page

    yield open_page
    page.close()


@pytest.fixture
def compile_latex(tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on the PATH")

    def compile_and_read_log(handout):
        handout.save(tmp_path / "page.tex")
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "page.tex"]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
        assert process.returncode == 0, process.stdout[-1500:]
        return (tmp_path / "page.log").read_text(errors="replace")

    return compile_and_read_log


def test_latex_compiles_and_fits(handout, compile_latex):
    assert not re.findall("Overfull.*|Missing character.*", compile_latex(handout))


def test_latex_accepts_any_label(compile_latex):
    characters = "".join(map(chr, [*range(1, 0x250), *range(0x391, 0x3CA), 0x2082, 0x2192, 0x4E2D, 0x1F600]))
    labels = [characters[n : n + 12] for n in range(0, len(characters), 12)] + [r"\input{page}", "^^5cend"]
    for n in range(0, len(labels), 10):
        chain = sc.Chain(
            {(label, "end"): 1 for label in labels[n : n + 9]} | {("end", labels[min(n + 9, len(labels) - 1)]): 1}
        )
        assert "Missing character" not in compile_latex(sc.derive(chain, "model"))


@pytest.fixture(scope="module")
def three_sheets():
    return concatenate_handouts([sc.derive(sc.models.machine(), "model")] * 3)


def test_each_sheet_starts_a_page_in_latex(three_sheets, compile_latex):
    assert "(3 pages" in compile_latex(three_sheets)


def test_each_sheet_starts_a_page_in_the_browser(three_sheets, open_on_phone):
    page = open_on_phone(three_sheets.save)
    assert page.locator("h1").count() == 3
    assert len(re.findall(rb"/Type /Page\b", page.pdf())) == 3


def test_each_sheet_starts_a_page_in_text_and_markdown(three_sheets):
    assert three_sheets.text().count("\f") == 2
    assert three_sheets.markdown().count("\n---\n\n# ") == 2


@pytest.fixture(scope="module")
def dense_diagram():
    rates = {(i, j): rf"k_{{{i}{j}}} + 2 \alpha" for i, j in permutations(range(7), 2)}
    return layout_diagram(list("abcdefg"), rates)


def test_the_browser_shows_each_rate_of_a_dense_diagram(dense_diagram, open_on_phone):
    page = open_on_phone(Handout("Title", [Figure([dense_diagram])]).save)
    assert page.locator("figure p math").count() == len(dense_diagram.list_omitted_labels()) > 0
    assert page.locator("figure math").count() == 7 + 42


def test_latex_shows_each_rate_of_a_dense_diagram(dense_diagram, compile_latex):
    handout = Handout("Title", [Figure([dense_diagram])])
    assert handout.latex().count(r"2 \alpha") == 42
    assert "Overfull" not in compile_latex(handout)


@pytest.mark.parametrize("name", ["five", "stiff"])
def test_typeset_labels_of_a_diagram_do_not_overlap(name, open_on_phone):
    page = open_on_phone(sc.derive(MODELS[name](), "model").save)
    boxes = [label.bounding_box() for label in page.locator(".drawing math").all()]
    assert len(boxes) >= 15
    for first, second in combinations(boxes, 2):
        assert any(
            first[axis] + first[size] < second[axis] or second[axis] + second[size] < first[axis]
            for axis, size in (("x", "width"), ("y", "height"))
        )


def test_an_ellipsis_has_no_outline():
    handout = Handout("Title", [Figure([layout_diagram(["0", ELLIPSIS, "9"], {(0, 1): "a", (1, 2): "a"})])])
    assert handout.html().count("<ellipse") == 2
    assert len(re.findall(r"\\draw.*ellipse", handout.latex())) == 2


@pytest.fixture
def print_pages(open_on_phone):
    """Return the text of each page that the browser prints."""
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on the PATH")

    def print_blocks(blocks):
        pdf = open_on_phone(Handout("Title", blocks).save).pdf()
        process = subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True, check=True, timeout=60)
        return process.stdout.decode().split("\f")[:-1]

    return print_blocks


def test_a_printed_sentence_stays_with_its_formula(print_pages):
    step = Paragraph("Hence"), EquationGroup([Equation(r"\frac{\frac{1}{2}}{\frac{3}{4}}", [["= 777"]])])
    blocks = [block for count in range(60) for block in (*step, *[Paragraph("Remark.")] * (count % 3))]
    pages = print_pages(blocks)
    assert len(pages) > 4
    assert [page.count("Hence") for page in pages] == [page.count("777") for page in pages]


def test_a_printed_table_repeats_its_header(print_pages):
    pages = print_pages([Table([["Header"], *[["cell"]] * 100])])
    assert len(pages) > 1
    assert all("Header" in page for page in pages)


def test_an_arrow_between_two_names_has_space_on_both_sides(open_on_phone):
    page = open_on_phone(Handout("Title", [Paragraph(r"$\text{up} \to \text{down}$")]).save)
    source, arrow, target = (element.bounding_box() for element in page.locator("mtext, mo").all())
    assert arrow["x"] - source["x"] - source["width"] > 2
    assert target["x"] - arrow["x"] - arrow["width"] > 2


def test_mathematics_is_rendered(handout, open_on_phone):
    page = open_on_phone(handout.save)
    assert page.evaluate("[...document.fonts].map(font => font.status)") == ["loaded"]
    assert not re.search(r"\\[a-z]{2}|\dex\]|![0-9a-f]{2}", page.locator("body").inner_text())
    fraction_check = """[...document.querySelectorAll("mfrac")].every(({children: [top, bottom]}) =>
        top.getBoundingClientRect().bottom <= bottom.getBoundingClientRect().top)"""
    assert page.locator("math").count() > 5
    assert page.evaluate(fraction_check)


def test_labels_are_text_in_the_browser(open_on_phone):
    page = open_on_phone(sc.derive(MODELS["labels"](), "stationary").save)
    assert page.locator("b").count() == 0
    assert set(LABELS) <= set(page.locator("mtext").all_text_contents())


def test_labels_are_text_in_markdown_and_the_terminal():
    handout = sc.derive(sc.Chain({("<b>up</b>", "[x](y)"): 1, ("[x](y)", "\x1b[31m"): 1}), "model")
    assert "<b>" not in handout.markdown() and "[x](y)" not in handout.markdown()
    assert "<b>up</b>" in handout.text() and "\x1b" not in handout.text()


@pytest.fixture(scope="module")
def report():
    chain = sc.Chain({LABELS[:2]: 1, LABELS[1::-1]: 2})
    return sc.verify(chain, only=["albert.lemma-6.4", "albert.theorem-6.10"], seed=5, jumps=10**7)


def test_report_contains_verdicts_formulas_errata_and_versions(report, open_on_phone):
    page = open_on_phone(lambda path: sc.write_report(report, path))
    text = page.locator("body").inner_text()
    for part in ("albert.lemma-6.4 holds", "albert.theorem-6.10 corrected", "Witness:", "Seed 5", "sympy 1."):
        assert part in text
    assert page.locator(".claim math").count() >= 2
    chart_count = sum(len(item.charts) for finding in report.findings for item in finding.evidence)
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == chart_count
    assert page.locator("b").count() == 0


def test_report_names_the_command_that_reproduces_it(run, tmp_path):
    arguments = "verify --only albert.lemma-6.4 --seed 3 --report out.html"
    run(arguments)
    assert f"symctmc {arguments}" in (tmp_path / "out.html").read_text(encoding="utf-8")
    assert ".html" in run("verify --report out.pdf", 2)


def test_results_are_displayed_in_notebooks_with_their_labels_as_text(report):
    chain = sc.Chain({LABELS[:2]: 1, LABELS[1::-1]: 2}, initial=LABELS[0])
    events = sc.simulate(chain, 20, seed=1)
    latex_results = chain, chain.numeric(), chain.generator, chain.stationary(), sc.HiddenChain(chain, [0, 1], 1)
    html_results = events, sc.fit_paths(events), sc.study(chain, 5, replications=100, seed=1), sc.derive(chain, "model")
    assert all("up" in result._repr_latex_() and LABELS[1] not in result._repr_latex_() for result in latex_results)
    assert all("&lt;b&gt;up" in result._repr_html_() and "<b>" not in result._repr_html_() for result in html_results)
    assert all("<table" in result._repr_html_() for result in (report, sc.check_sample(chain, events)))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("p_{1}'(t)", "p₁′(t)"),
        ("p_{1}''(0)", "p₁′′(0)"),
        (r"-\frac{3}{2} \pm x", "-3/2 ± x"),
        (r"\frac{1}{2} \le x", "1/2 ≤ x"),
        (r"\{0, \frac{1}{2}\}", "{0,1/2}"),
    ],
)
def test_primes_relations_and_sets_in_plain_text(formula, expected):
    assert unicode_math.render_line(formula) == expected


def test_capital_greek_factors_are_separated_in_plain_text():
    assert unicode_math.render_line(r"\Lambda \Omega \mathrm{Var}(x)") == "Λ Ω Var(x)"
