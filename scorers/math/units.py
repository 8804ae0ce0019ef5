"""Recognise the unit after a value, and give each unit one name. Units are never converted."""

import re
from collections import Counter
from typing import NamedTuple

from lm_eval_reasoning.scorers.math import vocabulary
from lm_eval_reasoning.scorers.math.notation import TEXT_MARK

PERCENT = "percent"
DEGREE = "degree"
CURRENCIES = {r"\$": "dollar", "€": "euro", "£": "lb", "¥": "yen"}

# Each line of names is one unit. Plurals are derived.
_UNITS = """
    m meter metre; cm centimeter centimetre; mm millimeter millimetre; km kilometer kilometre;
    nm nanometer; um micron micrometer; pm picometer; angstrom AA; in inch inches; ft foot feet;
    yd yard; mi mile; pc parsec; kpc; Mpc; AU; ly; acre; unit; cc; L l liter litre;
    mL ml milliliter millilitre; gal gallon; g gm gram; kg kilogram; mg milligram; lb lbs pound;
    oz ounce; ton tonne; amu; s sec second; ms millisecond; ns; min mins minute; h hr hrs hour;
    day; week; month; yr yrs year; Myr; Gyr; rad radian; degree deg; percent; dollar USD; cent;
    euro; yen; K kelvin; C celsius; F fahrenheit; J joule; kJ; MJ; erg ergs; eV; keV; MeV; GeV;
    cal calorie; kcal; W watt; kW; MW; kWh; N newton; kN; dyn dyne; Pa pascal; kPa; MPa; GPa;
    atm; Hz hertz; kHz; MHz; GHz; V volt; kV; mV; A amp ampere; mA; ohm Omega; T tesla;
    mol mole; rpm
"""
_NAMES = {name: line.split()[0] for line in _UNITS.split(";") for name in line.split()}
_ABBREVIATIONS = {"mph": "mi/h", "kph": "km/h", "per cent": PERCENT, "°": f" {DEGREE} "}
_POWER_BEFORE = {"square": 2, "sq": 2, "cubic": 3, "cu": 3}
_POWER_AFTER = {"squared": 2, "cubed": 3}
_SAME_IN_ANY_CASE = {"cm", "km", "kg", "in", "ft", "yd", "mi", "lb", "oz"}
_SAFE_WITHOUT_SPACE = {"cm", "mm", "km", "kg", "ft", "mph", "ml", "mL", "eV", "Hz", "deg", "rad"}

# After a number these change or withdraw it, so they may never be dropped as a unit.
_NEVER_UNITS = frozenset(
    vocabulary.words("""
    or and not no nor never if unless except when where for but is are was isn than to at by
    with more less fewer least most above below over under plus minus divided negative
    factorial root power mod modulo base choose half third fourth fifth sixth seventh eighth
    ninth tenth thirty forty fifty sixty seventy eighty ninety itself permille
    wrong incorrect impossible excluded maybe approx approximately otherwise etc repeating
    recurring onward onwards upward upwards am bn be too would could should cannot can will
    does did has fails works possibly perhaps probably
""")
).union(
    vocabulary.FUNCTIONS,
    vocabulary.CONSTANTS,
    vocabulary.VARIABLES,
    vocabulary.NUMBER_WORDS,
) - {"min", "sec"}

_PART = re.compile(
    rf"(?P<mark>{TEXT_MARK}|\\(?=Omega|AA))?(?P<word>[A-Za-z]++)"
    r"|\^ ?(?:\{ ?(?P<braced>-?\d) ?\}|(?P<bare>-?\d))|(?P<slash>/)"
)
_PHRASE = re.compile(
    rf"(?>(?:(?!{TEXT_MARK}?(?:and|or)\b)(?:{_PART.pattern}|\\mu\b|[ *.°]|(?<=[a-z]{{2}})-))+)"
    rf"(?=$|[,;)\]=]|\\\}}|\\approx|{TEXT_MARK}?(?:and|or)\b)"
)
_PLURAL = re.compile("[A-Za-z]+s|people|children|men|women")
_RESCALING = re.compile(vocabulary.RESCALING_WORD)
_MICRO = re.compile(rf"\\mu +{TEXT_MARK}?")
_MAX_PHRASE_LENGTH = 80
_MAX_UNKNOWN_WORDS = 2


class Unit(NamedTuple):
    name: str
    end: int


def conflict(one: str | None, other: str | None) -> bool:
    """Whether these are two units. 180° is pi radians, but no others are ever converted."""
    return bool(one and other) and one != other and {one, other} != {DEGREE, "rad"}


def unit_at(text: str, start: int, *, after_variable: bool, letters_are_units: bool) -> Unit | None:
    """The unit that runs from `start` to the end of a list item, if that is what stands there."""
    found = _PHRASE.match(text, start, start + _MAX_PHRASE_LENGTH)
    if not found or found.end() == start + _MAX_PHRASE_LENGTH:
        return None
    phrase = _MICRO.sub(TEXT_MARK + "u", found[0])
    words = [part for part in _PART.finditer(phrase) if part["word"]]
    if not words or phrase.rstrip().endswith(("/", "*")) or "\\mu" in phrase:
        return None
    typeset = words[0]["mark"] == TEXT_MARK or phrase.startswith("°")
    if not all(_may_be_unit(word["word"], bool(word["mark"])) for word in words):
        return None
    unknown = [word["word"] for word in words if not _is_known(word["word"])]
    if len(unknown) > (0 if after_variable else _MAX_UNKNOWN_WORDS):
        return None
    if not typeset:
        spaced = text[start - 1] == " " or words[0]["word"] in _SAFE_WITHOUT_SPACE
        if after_variable or not spaced or _may_be_product(phrase, letters_are_units):
            return None
    name = _canonical_name(phrase)
    return Unit(name, found.end()) if name else None


def _may_be_product(phrase: str, letters_are_units: bool) -> bool:
    """Whether letters not set as text may be variables, as in `2 m`, `2 mg` and `2 abcd`."""
    words = re.findall("[A-Za-z]+", phrase)
    if all(len(word) == 1 or word == "mg" for word in words):
        is_one_unit = len(words) == 1 or "/" in phrase
        return not (phrase.startswith("m/s") or (letters_are_units and is_one_unit))
    return not any(_is_known(word) or _PLURAL.fullmatch(word) for word in words)


def _known_name(word: str) -> str | None:
    if len(word) <= 3:
        return _NAMES.get(word)
    return _NAMES.get(word) or _NAMES.get(word.lower()) or _NAMES.get(word.lower()[:-1])


def _unknown_name(word: str) -> str:
    """Two letters are a symbol, whose case counts: Mg is not mg, and Nm is not nm."""
    is_symbol = len(word) == 2 and word.lower() not in _SAME_IN_ANY_CASE
    return word if is_symbol else word.lower().removesuffix("s")


def _is_known(word: str) -> bool:
    return bool(_known_name(word)) or word in {*_ABBREVIATIONS, *_POWER_BEFORE, "per", "of"}


def _may_be_unit(word: str, typeset: bool) -> bool:
    if word.lower() in _NEVER_UNITS and word != "Omega":
        return False
    if _is_known(word):
        return True
    if _RESCALING.fullmatch(word.lower()):
        return False
    if typeset:
        return len(word) > 1
    return len(word) > 2 and word[1:].islower() and bool(re.search("[aeiou]", word.lower()))


def _canonical_name(phrase: str) -> str | None:
    phrase = phrase.replace(TEXT_MARK, "")
    for short, spelled in _ABBREVIATIONS.items():
        phrase = phrase.replace(short, spelled)
    powers: Counter[str] = Counter()
    last, sign, next_power = None, 1, 1
    for part in _PART.finditer(phrase):
        word = part["word"] or ""
        if part["slash"] or word == "per":
            sign = -1
        elif word in _POWER_BEFORE:
            next_power = _POWER_BEFORE[word]
        elif word and word not in _POWER_AFTER:
            last = _known_name(word) or _unknown_name(word)
            powers[last] += sign * next_power
            next_power = 1
        elif last is None:
            return None
        else:
            power = _POWER_AFTER.get(word) or int(part["braced"] or part["bare"])
            powers[last] += sign * (power - 1)
    return " ".join(
        name if power == 1 else f"{name}^{power}" for name, power in sorted(powers.items())
    )
