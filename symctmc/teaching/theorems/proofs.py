"""The proof of a theorem for any number of states. Every formula comes from the checker's steps on a certificate."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...documents.blocks import Block, Equation, EquationGroup, Item, ItemList, Paragraph
from ...documents.formulas import join_formulas
from ...documents.unicode_math import render_line
from ...errors import PrecisionError, SymCTMCError, format_label, format_labels
from ...verification.certificates.building import Certificate
from ...verification.certificates.checking import check_certificate
from ...verification.certificates.steps import Lemma, MomentCase, list_lemmas, list_matrices, list_moment_cases
from ..steps.builder import DerivationBuilder
from . import wording
from .claim_printer import ClaimPrinter
from .claims import THEOREMS, Theorem

#: The names that the formulas of a proof use, whatever its notation is.
FIXED_NAMES = ("a", "b", "c", "h", "i", "j", "k", "n", "r", "s", "B", "D", "R", "S", "delta", "kappa", "varepsilon")

_MAX_INLINE_LENGTH = 100  # in characters, of a chain of equations that is not displayed
_MAX_INLINE_CLAIM_LENGTH = 30


def select_theorem(number: str) -> Theorem:
    """Return the theorem with ``number``, which may end in the letter of one part, as in "5.1(a)"."""
    match = re.fullmatch(r"(\d+\.\d+)[ .(]*([a-z]?)\)?", number)
    if match is None or match[1] not in THEOREMS:
        raise SymCTMCError(
            f"theorem {format_label(number)} has no proof for any number of states; those that have one are"
            f" {format_labels(THEOREMS, 20)}"
        )
    theorem = THEOREMS[match[1]]
    if not match[2]:
        return theorem
    for part in theorem.parts:
        if part.letter == match[2]:
            return Theorem(f"{theorem.name}({part.letter})", part.title, (replace(part, letter=""),))
    raise SymCTMCError(f"{theorem.name} has no separate proof of a part ({match[2]}); use theorem={match[1]!r}")


def add_proof(builder: DerivationBuilder, theorem: Theorem) -> None:
    """Add the claims of ``theorem`` with their scopes, their proofs, and the results that these assume."""
    writer = _ProofWriter(builder)
    axioms: set[str] = set()
    for part in theorem.parts:
        certificate = part.build_certificate()
        check = check_certificate(certificate)
        if not check:
            raise PrecisionError(f"the certificate of {theorem.name} was rejected: {check.reason}")
        axioms.update(check.axioms)
        if len(theorem.parts) > 1:
            prefix = f"({part.letter}) " if part.letter else ""
            builder.add_heading(prefix + part.title.capitalize())
        if certificate["method"] == "moment":
            writer.add_moment_proof(certificate)
        else:
            writer.add_derivation(certificate)
    if len(theorem.parts) > 1:
        builder.add_heading("Scope and assumptions")
    assumed_results = [template for axiom, template in wording.AXIOM_TEMPLATES.items() if axiom in axioms]
    assumptions = join_formulas(assumed_results, "{}")
    builder.add_paragraph(f"The equations come from a machine-checked certificate, which assumes only {assumptions}.")
    if theorem.remainder:
        builder.add_paragraph(f"The remaining steps are not machine-checked. {theorem.remainder}")


class _ProofWriter:
    """Writes the parts of one theorem. A later part refers to the notation and the lemmas of the earlier ones."""

    def __init__(self, builder: DerivationBuilder) -> None:
        self.builder = builder
        self.printer = ClaimPrinter(builder.letters)
        self.lemma_numbers: dict[str, str] = {}
        self.written_texts: set[str] = set()

    def _select_new(self, texts: Sequence[str]) -> list[str]:
        """Return those of ``texts`` that no earlier part has written."""
        new_texts = [text for text in texts if text not in self.written_texts]
        self.written_texts.update(texts)
        return new_texts

    def _create_equation(self, left: str, *sides: str) -> Equation:
        """Create a chain of equations from texts of the certificate. A side that repeats an earlier one is omitted."""
        left_latex = self.printer.format_expression(left)
        rows = dict.fromkeys(tuple(self.printer.format_terms(side)) for side in sides)
        return Equation(left_latex, [(f"= {row[0]}", *row[1:]) for row in rows if " ".join(row) != left_latex])

    def _create_chain(self, lemma: Lemma) -> Equation:
        if lemma.name in wording.LEMMAS_WITHOUT_STEPS:
            return self._create_equation(lemma.sides[0], lemma.sides[-1])
        return self._create_equation(*lemma.sides)

    def _define_notation(self, equations: Sequence[Equation]) -> str:
        """Return a sentence that defines the notation in ``equations`` that is new, or ""."""
        latex = " ".join(equation.tex for equation in equations)
        clauses = self._select_new(
            [clause for pattern, clause in wording.DEFINITIONS.items() if re.search(pattern, latex)]
        )
        return f"Here {'; '.join(clauses)}." if clauses else ""

    def add_derivation(self, certificate: Certificate) -> None:
        claim = certificate["claim"]
        *lemmas, conclusion = list_lemmas(certificate)
        lemmas = [lemma for lemma in lemmas if lemma.name not in self.lemma_numbers]
        if not lemmas or (lemmas[-1].sides[0], lemmas[-1].sides[-1]) != conclusion.sides:
            lemmas.append(conclusion)
        matrices = list_matrices(certificate)
        claim_heads = [definition.split(" = ")[0] for definition in claim["definitions"]]
        statements = [self._create_equation(claim["left"], claim["right"])]
        new_heads = self._select_new(list(matrices))
        claim_definitions = [self._create_equation(head, matrices[head]) for head in new_heads if head in claim_heads]
        descriptions = [wording.MATRIX_DESCRIPTIONS[head[0]] for head in new_heads if head not in claim_heads]
        chains = [self._create_chain(lemma) for lemma in lemmas]

        scope = self._describe_matrix_scope(certificate)
        notation = self._define_notation([*statements, *claim_definitions, *chains])
        if len(render_line(statements[0].tex)) <= _MAX_INLINE_CLAIM_LENGTH:
            self.builder.add_paragraph(f"{scope} ${statements[0].tex}$. {notation}".strip())
        else:
            self.builder.add_paragraph(scope)
            self.builder.add_block(EquationGroup(statements))
            if claim_definitions:
                self.builder.add_paragraph("where")
                self.builder.add_block(EquationGroup(claim_definitions))
            if notation:
                self.builder.add_paragraph(notation)
        self.builder.add_paragraph(" ".join(["Proof.", *(f"Let {description}." for description in descriptions)]))
        for block in self._layout_lemmas(lemmas, chains):
            self.builder.add_block(block)

    def _describe_matrix_scope(self, certificate: Certificate) -> str:
        claim = certificate["claim"]
        sentences = ["Let $Q$ be a square matrix of any size whose rows sum to 0."]
        if "rho" in f"{claim['left']} {claim['right']}":
            sentences.append("Let $@rho$ be the product of its eigenvalues, omitting one 0.")
        sentences = self._select_new(sentences)
        conditions = [self._format_assumption(text) for text in claim["assumptions"]]
        if conditions:
            sentences.append(f"Assume that {join_formulas(conditions, '{}')}.")
        states = [state for state in claim["states"] if re.search(rf"\b{state}\b", f"{claim['left']} {claim['right']}")]
        opening = "Then" if sentences else "With the same $Q$,"
        sentences.append(f"{opening} for all {join_formulas(states)}," if states else opening)
        return " ".join(sentences)

    def _format_assumption(self, text: str) -> str:
        left, relation, right = re.split(" (!?=) ", text)
        relation = r"\ne" if relation == "!=" else relation
        formula = f"${self.printer.format_expression(left)} {relation} {self.printer.format_expression(right)}$"
        return f"{formula} for all $b$" if re.search(r"\bb\b", text) else formula

    def _layout_lemmas(self, lemmas: Sequence[Lemma], chains: Sequence[Equation]) -> list[Block]:
        """Number and justify the lemmas: as a list if all are short, and otherwise as displayed equations."""
        is_short = all(len(render_line(chain.tex)) <= _MAX_INLINE_LENGTH for chain in chains)
        items = []
        blocks: list[Block] = []
        for lemma, chain in zip(lemmas, chains, strict=True):
            names: Mapping[str, str] = wording.FACT_NAMES | self.lemma_numbers
            reasons = [names[fact] for fact in lemma.facts]  # in the order of the equality signs
            if lemma.name in wording.LEMMAS_WITHOUT_STEPS:
                reasons.sort()
            template = wording.LEMMA_OPENINGS.get(lemma.name, f"By {join_formulas(reasons, '{}')},")
            opening = self.builder.fill_template(template)
            number = f"({len(self.lemma_numbers) + 1})"
            self.lemma_numbers[number if lemma.name == "claim" else lemma.name] = number
            items.append(Item(f"{opening} ${chain.tex}$.", prefix=f"{number} "))
            blocks += [Paragraph(f"{number} {opening}"), EquationGroup([chain])]
        return [ItemList(items)] if is_short else blocks

    def add_moment_proof(self, certificate: Certificate) -> None:
        claim = certificate["claim"]
        general_case, *special_cases = list_moment_cases(certificate)
        statement = self._create_equation(general_case.sides[0], claim["right"])
        values = [self._create_equation(moment.quantity, moment.value) for moment in general_case.moments]
        self.builder.add_paragraph(_describe_moment_scope(certificate))
        self.builder.add_block(EquationGroup([statement]))
        if notation := self._define_notation([statement, *values, *self._list_transforms(general_case, certificate)]):
            self.builder.add_paragraph(notation)
        conditions = [_describe_case(case) for case in special_cases]
        opening = f"Proof. First exclude the case {' or '.join(conditions)}. " if conditions else "Proof. "
        self._add_case(certificate, general_case, opening)
        for case, condition in zip(special_cases, conditions, strict=True):
            self._add_case(certificate, case, f"Now let {condition}. ")

    def _list_transforms(self, case: MomentCase, certificate: Certificate) -> list[Equation]:
        """List the transforms that the proof displays. A claim that follows from Theorem 5.1 displays none."""
        if not _is_one_moment(case) and "resolvent-expansion" not in certificate["axioms"]:
            return []
        factor = self.builder.fill_template(r"@s \, \mathcal{L} \,")
        equations = (self._create_equation(f"E({moment.statistic})", moment.transform) for moment in case.moments)
        return [replace(equation, left=f"{factor} {equation.left}") for equation in equations]

    def _add_case(self, certificate: Certificate, case: MomentCase, opening: str) -> None:
        builder = self.builder
        transforms = self._list_transforms(case, certificate)
        if not transforms:
            builder.add_paragraph(f"{opening}By the moments of Theorem 5.1(a) to (e),")
        else:
            is_single_factor = all(not re.search(r"[*^]", moment.statistic) for moment in case.moments)
            explanation = "".join(
                self._select_new(
                    [wording.FEYNMAN_KAC] if is_single_factor else [wording.FEYNMAN_KAC, wording.RECURSION]
                )
            )
            builder.add_paragraph(f"{opening}{explanation}The Feynman-Kac formula gives")
            builder.add_block(EquationGroup(transforms))
            if "resolvent-expansion" in certificate["axioms"]:
                builder.add_paragraph("".join(self._select_new([wording.POLES])) + "The poles at $@s = 0$ give")
            else:
                builder.add_paragraph("".join(self._select_new([wording.INVERSION])) + "Inversion gives")
        builder.add_block(EquationGroup([self._create_equation(item.quantity, item.value) for item in case.moments]))
        if not _is_one_moment(case):
            builder.add_paragraph("Expand the left side, and substitute these values:")
            builder.add_block(EquationGroup([self._create_equation(*case.sides)]))


def _is_one_moment(case: MomentCase) -> bool:
    return case.sides[1] == case.moments[0].quantity


def _describe_case(case: MomentCase) -> str:
    return join_formulas(f"{name} = {state}" for name, state in case.equal_states.items())


def _describe_moment_scope(certificate: Certificate) -> str:
    claim = certificate["claim"]
    text = f"{claim['left']} {claim['right']}"
    pairs = sorted(set(re.findall(r"\b[Nq]\((\w+),(\w+)\)", text)))
    states = [rf"{source} \ne {target}" for source, target in pairs]
    states += [state for state in claim["states"] if all(state not in pair for pair in pairs)]
    if "stationary" in claim["assumptions"]:
        chains = "every finite chain with one closed class that starts in its stationary distribution $@stationary$"
    elif "resolvent-expansion" in certificate["axioms"]:
        chains = "every finite chain with one closed class, every initial distribution"
    else:
        chains = "every finite chain, every initial distribution"
    horizons = "" if "resolvent-expansion" in certificate["axioms"] else ", all $@T > 0$"
    divisors = " wherever no divisor is 0," if re.search("/(?!T)", text) else ""
    return f"For {chains}{horizons} and all states {join_formulas(sorted(states))},{divisors}"
