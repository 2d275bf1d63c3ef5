"""A sweep agrees with the chain of each point, whether or not a batch computes that point."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import strategies
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from test_invariance import CALLS, build_arguments

import symctmc as sc
from symctmc.compiled import HAS_NUMBA
from symctmc.core.registry import ResultShape
from symctmc.core.sweep.batches import BATCHED_QUANTITIES

MACHINE = sc.models.machine(repair=1).starting_from("up")
BATCHED_CALLS = [call for call in CALLS if call.values[0].name in BATCHED_QUANTITIES]
a = strategies.a
b = strategies.b


@pytest.fixture(autouse=True)
def use_kernels_for_few_points(monkeypatch):
    monkeypatch.setattr("symctmc.backends.batch.backend.should_use_kernels", lambda _: HAS_NUMBA)


@pytest.fixture
def substitutions(monkeypatch):
    """The points that were solved one by one."""
    points = []
    subs = sc.Chain.subs
    monkeypatch.setattr(sc.Chain, "subs", lambda chain, values: points.append(values) or subs(chain, values))
    return points


def assert_matches(sweep, index, field, result):
    expected = [result] if field.shape is ResultShape.SCALAR else [result[label] for label in sweep.labels]
    assert np.ravel(sweep.values[index]) == pytest.approx(list(map(complex, expected)), rel=1e-11, abs=1e-250)


@pytest.mark.parametrize(("quantity", "field", "optional"), CALLS)
def test_every_quantity_can_be_swept(quantity, field, optional):
    chain = sc.Chain({(0, 1): a, (1, 2): 2, (2, 0): a + 1, (1, 0): 1}, initial=0)
    arguments = build_arguments(quantity, optional, (0, 1, 2), sp.Symbol("u", positive=True))
    parameters = {"a": [0.5, 3]}
    if arguments != build_arguments(quantity, optional, (0, 1, 2), sp.Integer(4)):
        parameters["u"] = [4, 4]

    def run_sweep():
        return sc.sweep_quantity(chain, quantity.name, parameters, paired=True, field=field.name, **arguments)

    try:
        result = quantity.evaluate(
            chain.subs({a: 3}).numeric(), build_arguments(quantity, optional, (0, 1, 2), sp.S(4))
        )
    except sc.ModelError:
        with pytest.raises(sc.ModelError, match="at a=1/2"):
            run_sweep()
    else:
        assert_matches(run_sweep(), 1, field, field.get_value(result))


@pytest.mark.parametrize(("quantity", "field", "optional"), BATCHED_CALLS)
@settings(max_examples=12, suppress_health_check=["function_scoped_fixture"])
@given(strategies.rate_tables(strategies.symbolic_rates, 5), st.lists(strategies.stiff_rates, min_size=6, max_size=6))
def test_batches_agree_with_certified_digits_on_stiff_chains(quantity, field, optional, table, values):
    size, rates = table
    size = max(size, 3)
    chain = sc.Chain(rates | {(0, 1): a, (1, 2): b}, states=range(size), initial=0)
    parameters = {name: values[2 * index : 2 * index + 2] for index, name in enumerate(chain.parameters)}
    arguments = build_arguments(quantity, optional, (0, 1, 2), sp.Rational(9, 4))
    chains = [chain.subs({name: axis[index] for name, axis in parameters.items()}) for index in range(2)]
    try:
        for point_chain in chains:
            quantity.evaluate(point_chain.numeric(), arguments)
    except sc.SymCTMCError as error:
        with pytest.raises(type(error)):
            sc.sweep_quantity(chain, quantity.name, parameters, paired=True, **arguments)
        return
    sweep = sc.sweep_quantity(chain, quantity.name, parameters, paired=True, **arguments)
    for index, point_chain in enumerate(chains):
        assert_matches(sweep, index, field, quantity.evaluate(point_chain.numeric(20), arguments))


@pytest.mark.skipif(not HAS_NUMBA, reason="exponentials in batches need Numba")
@pytest.mark.parametrize("quantity", sorted(BATCHED_QUANTITIES))
def test_ordinary_points_need_no_substitution(quantity, substitutions):
    description = next(call.values[0] for call in CALLS if call.values[0].name == quantity)
    arguments = build_arguments(description, None, (0, 1, 2), sp.S.One)
    chain = sc.Chain({(0, 1): a, (1, 2): 2, (2, 0): a + 1, (1, 0): 1}, initial=0)
    sc.sweep_quantity(chain, quantity, {"a": [0.5, 1]}, **arguments)
    assert substitutions == []


@pytest.mark.skipif(not HAS_NUMBA, reason="exponentials in batches need Numba")
def test_nearly_decomposable_chain_is_accurate_at_every_horizon(substitutions):
    chain = sc.Chain({(0, 1): 1, (1, 0): 2, (1, 2): 1e-12, (2, 3): 3, (3, 2): 1, (3, 0): 3e-12}, initial=0)
    times = np.geomspace(1e-6, 1e15, 43)
    sweep = sc.sweep_quantity(chain, "distribution", {"T": times}, t="T")
    assert substitutions == []
    expected = [list(map(float, vector.values())) for vector in chain.numeric(20).distribution(times)]
    assert sweep.values == pytest.approx(np.array(expected), rel=1e-11, abs=0)


def test_cancellation_in_a_rate_is_solved_exactly(substitutions):
    chain = sc.Chain({(0, 1): "1 - p"})
    sweep = sc.sweep_quantity(chain, "mean_hitting_time", {"p": [0.5, 0.999999999, 1.0]}, target=1)
    assert sweep[0] == pytest.approx([2, 1e9, math.inf], rel=1e-11)
    assert len(substitutions) == 2


def test_transition_of_rate_zero_keeps_its_entry():
    sweep = sc.sweep_quantity(
        sc.Chain({(0, 1): 1, (1, 0): 1, (0, 2): a, (2, 0): 1}), "asymptotic_variance", {a: [0, 1]}
    )
    assert sweep[0, 1] == pytest.approx([2, 3])
    assert sweep[0, 2] == pytest.approx([0, 3])


def test_infinite_mean_is_finite_where_its_weight_is_zero():
    chain = sc.Chain({(0, 1): 1, (0, 2): 1}, initial=0)
    sweep = sc.sweep_quantity(chain, "expect", {a: [0, 1]}, statistic=a * sc.time_in(2), until=1)
    assert sweep.values.tolist() == [0, math.inf]


def test_underflow_does_not_reach_the_result():
    chain = sc.Chain({(0, 1): a * a / b, (1, 0): 1})
    sweep = sc.sweep_quantity(chain, "mean_hitting_time", {a: [1e-160, 1], b: [1e-300, 1]}, paired=True, target=1)
    assert sweep[0] == pytest.approx([1e20, 1], rel=1e-11)


def test_functions_and_negative_values_in_rates(substitutions):
    energy = sp.Symbol("E", real=True)
    chain = sc.Chain({(0, 1): sp.exp(-energy) * sp.sqrt(a) * sp.log(1 + a)})
    sweep = sc.sweep_quantity(chain, "mean_hitting_time", {energy: [-30, 2], a: [4]}, target=1)
    assert sweep[0][:, 0] == pytest.approx(np.exp([-30, 2]) / 2 / math.log(5), rel=1e-11, abs=0)
    assert substitutions == []


def test_initial_distribution_may_be_swept():
    chain = sc.Chain({(0, 1): 1, (0, 2): 3}, initial={0: "p", 1: "1 - p"})
    assert sc.sweep_quantity(chain, "limiting_distribution", {"p": [0, 0.4, 1]})[2] == pytest.approx([0, 0.3, 0.75])
    with pytest.raises(sc.ModelError, match="at p=2"):
        sc.sweep_quantity(chain, "stationary", {"p": [2]})


def test_grid_has_an_axis_for_each_parameter():
    sweep = sc.sweep_quantity(
        sc.models.machine(), "stationary", {"lambda": np.linspace(1, 2, 150), "mu": range(1, 121)}
    )
    assert sweep.values.shape == (150, 120, 2)
    rates = sweep.parameters
    assert sweep["up"] == pytest.approx(rates["mu"] / (rates["lambda"] + rates["mu"]), rel=1e-14)


def test_certified_digits_use_the_exact_values():
    sweep = sc.sweep_quantity(MACHINE, "stationary", {"lambda": [0.1, Fraction(1, 3), "1e-400"]}, digits=40)
    with mpmath.workdps(50):
        expected = [1 / mpmath.mpf(11), mpmath.mpf(1) / 4, mpmath.mpf("1e-400")]
        assert all(abs(value / reference - 1) < 1e-40 for value, reference in zip(sweep["down"], expected, strict=True))
    assert sweep.to_frame()["value"][1].startswith("0.09090909090909090909090909090909090909")


def test_frame_has_a_row_for_each_point_and_entry():
    frame = sc.sweep_quantity(sc.models.machine("value", 1), "stationary", {"value": [1, 3]}).to_frame()
    assert frame.columns == ["parameter_value", "state", "value"]
    assert frame.rows() == [(1, "up", 0.5), (1, "down", 0.5), (3, "up", 0.25), (3, "down", 0.75)]


@pytest.mark.parametrize(
    ("parameters", "keywords", "expected"),
    [
        ({"lambda": [1, -2.5], "mu": [1]}, {}, "at lambda=-5/2, mu=1: lambda is a positive symbol"),
        ({"lambda": [1.0, 0.0], "mu": [0.0]}, {}, "at lambda=0, mu=0: there is no single stationary"),
        ({"lambda": [1]}, {}, "needs values for 'mu'"),
        ({"nu": [1]}, {}, "no parameter 'nu'"),
        ({"lambda": 1}, {}, "sequence of numbers"),
        ({"lambda": []}, {}, "no values"),
        ({"lambda": [1.0, math.nan]}, {}, "a value of lambda"),
        ({"lambda": ["x"]}, {}, "must be a number"),
        ({"lambda": [1], "mu": [1, 2]}, {"paired": True}, "equally many"),
        ({"lambda": np.ones(10**4), "mu": np.ones(10**4)}, {}, "MAX_SWEEP_POINTS"),
        ({"lambda": [1], "mu": [1]}, {"target": "up"}, "no argument"),
    ],
)
def test_error_names_its_cause(parameters, keywords, expected):
    with pytest.raises(sc.SymCTMCError, match=expected):
        sc.sweep_quantity(sc.models.machine(), "stationary", parameters, **keywords)


def test_sweep_of_dwell_time_constants_has_one_entry_for_each_component():
    chain = sc.Chain({(0, 1): 1, (0, 2): 3, (1, 0): "k", (2, 0): 5})
    options = {"field": "time_constants", "group": [1, 2]}
    sweep = sc.sweep_quantity(chain, "compute_dwell_time_components", {"k": [1, 2]}, **options)
    assert sweep.values == pytest.approx(np.array([[1, 1 / 5], [1 / 2, 1 / 5]]))
    with pytest.raises(sc.ModelError, match="at k=5: the result has 1 values, and 2 at the first point"):
        sc.sweep_quantity(chain, "compute_dwell_time_components", {"k": [1, 5]}, **options)


@pytest.mark.parametrize(
    ("quantity", "options", "expected_type"),
    [
        ("compute_dwell_time_components", {"field": "time_constants", "group": ["up"]}, float),
        ("compute_dwell_time_components", {"field": "areas", "group": ["up"]}, float),
        ("compute_spectrum", {"field": "eigenvalues"}, complex),
    ],
)
def test_only_a_sweep_of_eigenvalues_is_complex(quantity, options, expected_type):
    sweep = sc.sweep_quantity(sc.models.machine(repair=1), quantity, {"lambda": [1, 2]}, **options)
    assert sweep.values.dtype == expected_type


@pytest.mark.parametrize("value", [1 + 2j, np.complex64(1 + 2j)])
def test_complex_argument_is_an_error_that_names_it(value):
    with pytest.raises(sc.ModelError, match="a sweep takes a real number for s"):
        sc.sweep_quantity(sc.models.machine(repair=1), "compute_resolvent", {"lambda": [1, 2]}, s=value)
