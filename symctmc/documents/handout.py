"""The public class of teaching documents."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import validate_integer
from ..io.files import FilePath, open_atomic
from .blocks import Block, PageBreak
from .document import Document
from .formats import Content, select_writer
from .html_writer import render_fragment, render_html
from .latex_writer import render_latex
from .markdown_writer import render_markdown
from .text_writer import HANDOUT_WIDTH, render_text


@dataclass(frozen=True, repr=False)
class Handout:
    """A derivation, an exercise sheet or a worked solution.

    `derive` and `exercise` create handouts. A handout prints as plain text, and a notebook typesets it.

    Examples
    --------
    >>> import symctmc as sc
    >>> handout = sc.derive(sc.models.machine(), "stationary")
    >>> handout.markdown().startswith("# ")
    True
    """

    _title: str
    _blocks: Sequence[Block]

    @property
    def _document(self) -> Document:
        return Document(self._blocks, title=self._title, has_math=True)

    def text(self, columns: int = HANDOUT_WIDTH) -> str:
        """Render the handout as plain text.

        Parameters
        ----------
        columns : int
            The width of the terminal, in characters.

        Returns
        -------
        str
            Text with formulas in Unicode.
        """
        return render_text(self._document, validate_integer(columns, "columns", minimum=1, maximum=10**6))

    def markdown(self) -> str:
        """Render the handout as Markdown.

        Returns
        -------
        str
            Markdown with formulas between dollar signs, and the state diagram in Mermaid.
        """
        return render_markdown(self._document)

    def latex(self) -> str:
        """Render the handout as LaTeX.

        Returns
        -------
        str
            A complete document for pdfLaTeX.
        """
        return render_latex(self._document)

    def html(self) -> str:
        """Render the handout as HTML.

        Returns
        -------
        str
            A complete page, which needs no network and no script.
        """
        return render_html(self._document)

    def save(self, path: FilePath) -> None:
        """Write the handout to a file.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write. Its suffix selects the format: ``.html``, ``.tex``, ``.md`` or ``.txt``.
        """
        render = select_writer(path, Content.HANDOUT)
        content = render(self._document).encode()
        with open_atomic(path) as file:
            file.write(content)

    def __repr__(self) -> str:
        return self.text().rstrip()

    def _repr_html_(self) -> str:
        return str(render_fragment(self._document))


def concatenate_handouts(handouts: Sequence[Handout]) -> Handout:
    """Return one handout in which each of ``handouts`` starts a new page, under its own title."""
    first, *others = handouts
    blocks = list(first._blocks)
    for handout in others:
        blocks += [PageBreak(handout._title), *handout._blocks]
    return Handout(first._title, blocks)
