"""Builders of proof certificates, the axioms, and the source of the stand-alone checker."""

from .verification.certificates.axioms import AXIOMS
from .verification.certificates.building import (
    build_derivation_certificate,
    build_moment_certificate,
    build_rational_certificate,
)
from .verification.certificates.checking import read_checker_source
from .verification.certificates.cofactors import DERIVATION_NAMES, build_cofactor_certificate
from .verification.certificates.moments import MOMENT_CLAIMS

__all__ = [
    "AXIOMS",
    "DERIVATION_NAMES",
    "MOMENT_CLAIMS",
    "build_cofactor_certificate",
    "build_derivation_certificate",
    "build_moment_certificate",
    "build_rational_certificate",
    "read_checker_source",
]
