"""Catalogues of statements, each with the checks that could refute it. Only symctmc's public API is used."""

from . import albert, classical, elliott_moore, likelihoods

PAPER_STATEMENTS = (*albert.STATEMENTS, *elliott_moore.STATEMENTS)
STATEMENTS = (*PAPER_STATEMENTS, *classical.STATEMENTS, *likelihoods.STATEMENTS)
