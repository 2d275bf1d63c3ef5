"""Whether the steps of a derivation fit a handout."""

import math

from ...core.chain import Chain

MAX_STATES = 10
_MAX_RHO_TERMS = 1000  # ρ has 625 terms for the generic chain of 5 states


def explain_if_too_large(chain: Chain, *, solves_equations: bool) -> str | None:
    """Return a sentence on why the steps are omitted, or None if they fit a handout."""
    if len(chain.states) > MAX_STATES:
        return f"The steps are omitted, because a matrix of more than {MAX_STATES} states does not fit on a page."
    if not solves_equations or has_short_solutions(chain):
        return None
    return f"The steps are omitted, because in {len(chain.parameters)} symbols they would fill many pages."


def has_short_solutions(chain: Chain) -> bool:
    """Whether the determinants of the linear systems of ``chain`` have few terms in its symbols."""
    state_count = len(chain.states)
    symbol_count = len(chain.data.rates.values.symbols)
    if math.comb(symbol_count + state_count - 1, symbol_count) <= _MAX_RHO_TERMS:
        return True
    # With each rate replaced by its number of terms, ρ counts the terms of the symbolic ρ before they merge.
    term_counts = {
        pair: len(rate.expand().as_numer_denom()[0].as_ordered_terms()) for pair, rate in chain.rates.items()
    }
    counting_chain = Chain(term_counts, states=chain.states)
    if len(chain.closed_classes()) == 1:
        term_count = abs(counting_chain.rho())
    else:
        term_count = math.prod(1 - counting_chain.generator[state, state] for state in chain.states) // state_count
    return bool(term_count <= _MAX_RHO_TERMS)
