"""Fuzzing, and agreement with SymPy on what it prints."""

from fractions import Fraction

import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from lm_eval_reasoning.scorers.math import equivalent, voting_rule
from lm_eval_reasoning.scorers.math.vocabulary import words

FRAGMENTS = [
    *words(r"""
    0 1 2 9 10 99999 0.5 1e9 1,000 x y e i I E f d A T m ( ) [ ] { } \{ \} | ^ _ ! % + - * /
    ** = < \ge \ne \in \approx \pm \mp , ; : & \\ ' . $ \$ ° \frac \sqrt \binom \over \sin
    \tan \log \ln \arcsin \max \gcd \lfloor \rfloor \langle \rangle \pi \infty \cup \cap
    \setminus \emptyset \mathbb{R} \overline \dot \text{ \text{cm} \begin{pmatrix}
    \end{pmatrix} and or east million Matrix( Interval( Union( Eq( Point( Rational( FiniteSet(
    factorial( 1_2 √ ² ½ ٣
"""),
    " ",
]
soup = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)

SHAPES = words(r"""
    @+@ @-@ @*@ @/@ @@ -@ (@) {@}^{@} (@)! (@)!! |@| \frac{@}{@} \sqrt{@} \sqrt[@]{@}
    \binom{@}{@} \sin(@) \tan(@) \arccos(@) \tanh(@) \exp(@) \ln(@) \log_{@}(@) \max(@,@)
    \gcd(@,@) f(@) (@)% \lfloor{@}\rfloor (@)° {@}\pm{@} @,@ (@,@) [@,@) \{@,@\} @=@ @<@ @:@
    (@,@)\cup[@,@] \begin{pmatrix}@\\@\end{pmatrix} Matrix([@,@])
""")
LEAVES = ["0", "1", "2", "-1", "0.5", "99", "10^{9}", "1e-400", "x", "y", "i", "e", r"\infty "]


@st.composite
def filled(draw, parts):
    first, *rest = draw(st.sampled_from(SHAPES)).split("@")
    return first + "".join(draw(parts) + piece for piece in rest)


well_formed = st.recursive(st.sampled_from(LEAVES), filled, max_leaves=8)
anything = st.one_of(st.text(max_size=30), soup, well_formed)


@settings(max_examples=400)
@given(anything, anything, st.sampled_from([0, 0.01]))
def test_any_two_strings_get_a_verdict_and_keys(gold, prediction, tolerance):
    rule = voting_rule(relative_tolerance=tolerance)
    assert rule.equivalent(gold, prediction) in (True, False)
    assert set(rule.keys(prediction))


@given(well_formed)
def test_delimiters_change_nothing(answer):
    assert equivalent(answer, rf"$\boxed{{ {answer} }}$")


@given(well_formed, st.sampled_from([")", "+", r"\frac", r" \unknown", "}", "="]))
def test_a_prefix_is_never_compared(answer, rubbish):
    assert not equivalent(answer, answer + rubbish)


@given(st.fractions(), st.fractions(), st.integers(1, 10**20))
def test_fractions_compare_exactly(one, other, scale):
    latex = rf"\frac{{{one.numerator * scale}}}{{{one.denominator * scale}}}"
    assert equivalent(latex, str(one))
    assert equivalent(latex, str(other)) == (one == other)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_printed_float_is_near_its_exact_value(value):
    assume(abs(value) > 1e-300 or not value)
    assert equivalent(str(Fraction(value)), repr(value), relative_tolerance=1e-12)


x, y = sympy.symbols("x y")
sympy_values = st.recursive(
    st.sampled_from([x, y, sympy.pi, sympy.sqrt(2), sympy.I, sympy.Rational(-3, 7), sympy.S(5)]),
    lambda inner: st.one_of(
        st.builds(sympy.Add, inner, inner),
        st.builds(sympy.Mul, inner, inner),
        st.builds(sympy.Pow, inner, st.sampled_from([2, 3, -1])),
        st.builds(lambda f, value: f(value), st.sampled_from([sympy.sin, sympy.cos]), inner),
    ),
    max_leaves=5,
)


@given(sympy_values)
def test_sympys_two_printers_agree_and_a_tiny_change_shows(value):
    assume(not value.has(sympy.zoo, sympy.nan))
    assert equivalent(sympy.latex(value), str(sympy.expand(value)))
    assert not equivalent(sympy.latex(value), str(value + sympy.Rational(1, 10**40)))


intervals = st.builds(
    lambda low, length, *ends: sympy.Interval(low, low + length, *ends),
    st.integers(-4, 4),
    st.integers(1, 3),
    st.booleans(),
    st.booleans(),
)
unions = st.lists(intervals, min_size=2, max_size=3)


@given(unions, unions)
def test_unions_of_intervals_compare_as_sets(gold, other):
    written = r" \cup ".join(map(sympy.latex, gold))
    assert equivalent(written, str(sympy.Union(*gold)))
    expected = sympy.Union(*gold) == sympy.Union(*other)
    assert equivalent(written, str(sympy.Union(*other))) == expected
