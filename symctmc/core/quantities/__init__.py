"""The quantities of a chain. Each method validates its arguments, evaluates a formula, and labels the result."""

from ..registry import collect_quantities
from .deviation import DeviationQuantities
from .distributions import DistributionQuantities
from .dwell_times import DwellTimeQuantities
from .hitting import HittingQuantities
from .large_deviations import LargeDeviationQuantities
from .long_run import LongRunQuantities
from .moments import MomentQuantities
from .passage_times import PassageTimeQuantities
from .paths import PathQuantities
from .quasi_stationary import QuasiStationaryQuantities
from .spectrum import SpectrumQuantities
from .tilting import TiltingQuantities
from .transient import TransientQuantities


class ChainQuantities[Scalar](
    LongRunQuantities[Scalar],
    TransientQuantities[Scalar],
    MomentQuantities[Scalar],
    TiltingQuantities[Scalar],
    HittingQuantities[Scalar],
    PassageTimeQuantities[Scalar],
    DwellTimeQuantities[Scalar],
    DistributionQuantities[Scalar],
    DeviationQuantities[Scalar],
    SpectrumQuantities[Scalar],
    QuasiStationaryQuantities[Scalar],
    LargeDeviationQuantities[Scalar],
    PathQuantities[Scalar],
):
    """Every quantity, under the same name in each precision mode. ``Scalar`` is the type of that mode's numbers."""


QUANTITIES = collect_quantities(ChainQuantities)
