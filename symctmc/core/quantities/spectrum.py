"""The eigenvalues of the generator and its spectral gap."""

from ..registry import ResultField, ResultShape, ValueRange, register_record
from .base import ChainBase
lazy from ..spectrum import Spectrum


class SpectrumQuantities[Scalar](ChainBase[Scalar]):
    @register_record(
        fields=[
            ResultField(
                name="eigenvalues",
                title="Eigenvalues of the generator",
                shape=ResultShape.MULTISET,
                value_range=ValueRange.NONPOSITIVE,
                time_power=-1,
                is_complex=True,
            ),
            ResultField(
                name="gap",
                title="Spectral gap",
                shape=ResultShape.SCALAR,
                value_range=ValueRange.NONNEGATIVE,
                time_power=-1,
            ),
        ],
        help="The eigenvalues of the generator, and the spectral gap.",
        needs_roots=True,
        option_aliases=["--spectrum"],
    )
    def compute_spectrum(self) -> Spectrum[Scalar]:
        """Compute the eigenvalues of the generator and the spectral gap.

        Returns
        -------
        Spectrum
            With the attributes ``eigenvalues``, ``multiplicities`` and ``gap``. Each is computed on first use, which is
            also when it raises `TooLargeError`.

        Examples
        --------
        >>> Chain({(0, 1): 2, (1, 2): 2}).compute_spectrum()
        Spectrum(eigenvalues=(0, -2, -2), gap=2)
        """
        return Spectrum(self.data.rates, self._evaluator)
