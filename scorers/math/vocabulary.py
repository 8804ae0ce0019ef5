"""The names that mean something in an answer, with or without a backslash."""


def words(text: str) -> list[str]:
    return text.split()


TRIGONOMETRIC = ("sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh", "coth")

FUNCTIONS = {
    **{name: name for name in TRIGONOMETRIC},
    **{prefix + name: "a" + name for name in TRIGONOMETRIC for prefix in ("a", "arc")},
    **{name: name for name in ("exp", "ln", "log", "lg", "log2", "log10", "sqrt", "cbrt")},
    **{name: name.lower() for name in ("abs", "Abs", "max", "Max", "min", "Min", "gcd", "lcm")},
    **{name: name for name in ("floor", "ceil", "factorial", "binomial")},
    "ceiling": "ceil",
    "comb": "binomial",
    "cosec": "csc",
}

# How Python and SymPy print values that are not expressions.
CONSTRUCTORS = frozenset(
    words("""
    Matrix array Interval Interval.open Interval.Lopen Interval.Ropen Union Intersection
    Complement FiniteSet Eq Rational Fraction Point Point2D Point3D
""")
)

CONSTANTS = {
    "pi": "pi",
    **dict.fromkeys(("infty", "oo", "inf", "infinity", "Infinity"), "infinity"),
    **dict.fromkeys(("emptyset", "EmptySet"), "empty set"),
    "Reals": "reals",
}

VARIABLES = frozenset(
    words("""
    alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi rho sigma tau
    upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega hbar ell
    angle triangle
""")
)

NUMBER_WORDS = words("""
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty
""")

# Each word's power of ten.
SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}

# A pattern for the words that change the size of the number before them.
RESCALING_WORD = (
    r"(?:hundred|thousand|(?:[mb]|tr|quadr|quint)illion)(?:th)?s?|(?:dozen|lakh|crore)s?"
    r"|halves|thirds|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|[a-z]{3,5}(?:teen|tie))ths"
    r"|doubled|tripled|halved"
)
