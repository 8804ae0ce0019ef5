"""Split normalised text into the grammar's tokens, settling what depends on context."""

import re
from dataclasses import dataclass
from fractions import Fraction
from string import ascii_lowercase
from typing import Any

from lm_eval_reasoning.scorers.math import units, vocabulary
from lm_eval_reasoning.scorers.math.notation import TEXT_MARK
from lm_eval_reasoning.scorers.math.trees import Tree, UnreadableError, number

Lexeme = tuple[str, Any]


@dataclass(frozen=True)
class Dialect:
    """One way to settle each ambiguity of notation. The defaults are the likelier ways."""

    commas_group_digits: bool = True
    letter_runs_are_words: bool = True
    letters_are_units: bool = False
    log_is_decimal: bool = False
    python_constants: bool = False
    e_is_exponent: bool = True


_PUNCTUATION = {
    spelling: kind
    for kind, spellings in {
        "SIGN": r"+ - \pm \mp",
        "TIMES": "* /",
        "_CARET": "^ **",
        "RELATION": r"= == < > <= >= \ne \approx \in",
        "SET_OPERATOR": r"\cup \cap \setminus",
        "SEPARATOR": ", ;",
        "POSTFIX": "! !! % °",
        "OPEN": r"( [ \langle \lfloor \lceil",
        "CLOSE": r") ] \rangle \rfloor \rceil",
        "_OPEN_GROUP": "{",
        "_CLOSE_GROUP": "}",
        "_OPEN_SET": r"\{",
        "_CLOSE_SET": r"\}",
        "_COLON": ":",
        "_UNDERSCORE": "_",
        "_NEXT_CELL": "&",
        "_NEXT_ROW": r"\\",
        "FRACTION": r"\frac \binom",
        "INFIX_FRACTION": r"\over \choose",
    }.items()
    for spelling in spellings.split()
}
_OPENERS = {"OPEN", "_OPEN_GROUP", "_OPEN_SET", "_BEGIN_MATRIX", "_OPEN_INDEX"}
_CLOSERS = {"CLOSE", "_CLOSE_GROUP", "_CLOSE_SET", "_END_MATRIX", "_CLOSE_INDEX"}
_OPERAND_ENDS = {"LEAF", "POSTFIX", "CLOSE", "_CLOSE_GROUP", "_CLOSE_SET", "_END_MATRIX"}

_MATRIX = r"\{(?:[pb]?matrix|smallmatrix|array)\}"
_SUBSCRIPT = r" ?_ ?(?:\{(?:[^{}]|\{[^{}]*+\})+\}|\\[A-Za-z]++|\d++|[A-Za-z])"
_TOKEN = re.compile(
    rf"""
      (?P<numeral>(?:(?P<digits>\d[\dA-F]*+(?:\.\d++)?|\.\d++|[A-F][A-F]*+\d[\dA-F]*+)
                    |\((?P<bracketed_digits>[\dA-F]++)\))
        \ ?(?:_\ ?\{{?\ ?\(?|{TEXT_MARK}?base\ )(?P<base>\d++|{TEXT_MARK}?(?:[a-z]{{3,}}+|b))\)?\ ?
        (?:(?<!\ )|(?=\}}))(?P<base_brace>\}})?)
    | (?P<repeating>(?P<whole>\d*+)\.(?P<fixed>\d*+)\ ?
        (?:\\overline\ ?\{{(?P<barred>\d++)\}}|\\overline\ ?(?P<barred_digit>\d)
          |(?P<dotted>\\dot\ ?\{{?\d\}}?(?:\d*+\\dot\ ?\{{?\d\}}?)?)))
    | (?P<number>(?P<mantissa>\d++(?:\.(?!\.)\d*+)?|\.\d++)(?:[eE](?P<exponent>[-+]?\d++))?)
    | (?P<begin>\\begin{_MATRIX}(?:\ ?\{{[lcr\ ]++\}})?)
    | (?P<end>(?:\\\\\ ?)?\\end{_MATRIX})
    | (?P<reals>\\mathbb\ ?(?:\{{R\}}|R))
    | (?P<accented>\\(?P<accent>d?dot|hat|vec|tilde|overline)\ ?
        (?P<accent_base>\{{\\?[A-Za-z]++\ ?\}}|\\[A-Za-z]++|[A-Za-z]))
    | (?P<word>(?P<mark>{TEXT_MARK})?(?:(?:np|numpy|math|sympy|sp)\.(?=[A-Za-z]{{2}}))?
        (?P<letters>Interval\.[LR]?open|Point[23]D|log(?:2|10)(?=\()|[A-Za-z]++))
    | (?P<command>\\[A-Za-z]++)
    | (?P<sign>\\.|\*\*|[<>=]=|!!|\S)
    """,
    re.VERBOSE,
)
_DECORATION = re.compile(rf"(?P<before>'*+)(?P<subscript>{_SUBSCRIPT}|\d++(?!\.))?(?P<after>'*+)")
_NOT_PART_OF_NAME = re.compile(rf"[\\{{}} _{TEXT_MARK}]")
_COMMA_RUN = re.compile(r"(?<![\d.])\d++(?:,\d++)+|\\[{}]|[()\[\]]|\\[lr]angle")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+")
_SET_BUILDER = re.compile(r" ?(\\?[A-Za-z]+) ?(?:\\in ?(?:\\mathbb ?\{R\}|R) ?)?[|:]")
_PROSE = re.compile(rf"(?:[^\W_]|[ ,.'{TEXT_MARK}]|(?<=[a-z]{{2}})-)*")
_PYTHON_LOGIC = re.compile(r"(?<=\)) ([&|]) (?=\()")
_ROMAN_NUMERAL = re.compile("[IVX]{2,}")
_GREEK = "|".join(sorted(vocabulary.VARIABLES))
_OPERANDS = {
    "Delta": re.compile(rf" ?{TEXT_MARK}?((?![A-Z]{{3}})[A-Za-z]|\\(?:{_GREEK})(?![A-Za-z]))"),
    "angle": re.compile(rf" ?{TEXT_MARK}?([A-Z]{{3}})(?![A-Za-z_'])"),
}
_WHOLE_LOG_BASE = re.compile(r"\d++(?= ?[^\s\d+\-*/,)}])|\d")
_ORDINAL_ENDING = re.compile(rf" ?(?:\^ ?\{{ ?)?{TEXT_MARK}?(st|nd|rd|th) ?\}}?$")


def tokenise(text: str, dialect: Dialect) -> list[Lexeme]:
    """Raises `UnreadableError` at the first character that has no meaning."""
    if dialect.commas_group_digits and "," in text:
        text = _join_thousands(text)
    if "<" in text or ">" in text:
        text = _PYTHON_LOGIC.sub(lambda sign: " and " if sign[1] == "&" else " or ", text)
    return _Lexer(text.replace(",)", ")"), dialect).run()


def _join_thousands(text: str) -> str:
    """Take the commas out of 1,234. In brackets, (1,234) is a pair unless spaces part the items."""
    depth = 0
    spaced_items = ", " in text

    def join(found: re.Match[str]) -> str:
        nonlocal depth
        if not found[0][0].isdigit():
            depth += 1 if found[0] in ("(", "[", r"\{", r"\langle") else -1
        elif _THOUSANDS.fullmatch(found[0]) and (
            depth == 0 or ",0" in found[0] or (spaced_items and len(re.findall(r"[(\[]", text)) < 2)
        ):
            return found[0].replace(",", "")
        return found[0]

    if re.fullmatch(r"\{[^{}]*+\}", text):
        return text
    return _COMMA_RUN.sub(join, text)


class _Lexer:
    def __init__(self, text: str, dialect: Dialect) -> None:
        self.text = text
        self.dialect = dialect
        self.position = 0
        self.tokens: list[Lexeme] = []
        self.open_brackets: list[str] = []
        # The bracket depth of each argument that a `\frac` or `\sqrt` still waits for.
        self.awaited_arguments: list[int] = []
        self.item_has_variable = False
        self.is_prose = bool(_PROSE.fullmatch(text))

    def run(self) -> list[Lexeme]:
        while found := _TOKEN.search(self.text, self.position):
            if self._at_argument() and self._read_bare_argument(found.start()):
                continue
            if self._previous() in _OPERAND_ENDS and self._read_unit(found):
                continue
            self.position = found.end()
            getattr(self, f"_read_{found.lastgroup}")(found)
        return self.tokens

    def _previous(self) -> str | None:
        return self.tokens[-1][0] if self.tokens else None

    def _at_argument(self) -> bool:
        return self.awaited_arguments[-1:] == [len(self.open_brackets)]

    def _emit(self, kind: str, value: Any = None) -> None:
        self.tokens.append((kind, value))
        if kind in _OPENERS:
            self.open_brackets.append(value or kind)
        elif kind in _CLOSERS and self.open_brackets:
            self.open_brackets.pop()
        if kind in _OPERAND_ENDS and self._at_argument():
            self.awaited_arguments.pop()
        if kind in ("FRACTION", "_ROOT"):
            self.awaited_arguments += [len(self.open_brackets)] * (2 if kind == "FRACTION" else 1)
        elif kind in ("SEPARATOR", "RELATION"):
            self.item_has_variable = False

    def _read_bare_argument(self, start: int) -> bool:
        """TeX takes one character for an argument: `\\frac12`. `\\sqrt12` never means that."""
        character = self.text[start]
        if character.isdecimal() and self._previous() not in ("_ROOT", "_CLOSE_INDEX"):
            self._emit("LEAF", number(int(character)))
        elif character.isascii() and character.isalpha():
            self._emit("LEAF", self._letter(character))
        else:
            return False
        self.position = start + 1
        return True

    def _read_unit(self, found: re.Match[str]) -> bool:
        if self.awaited_arguments:
            return False
        if self._at_ordinal_ending():
            self.position = len(self.text)
            return True
        if found.lastgroup != "word" and found[0] not in ("°", r"\Omega", r"\mu", r"\AA"):
            return False
        unit = units.unit_at(
            self.text,
            found.start(),
            after_variable=self.item_has_variable,
            letters_are_units=self.dialect.letters_are_units,
        )
        if unit:
            self.position = unit.end
            self._emit(*(("POSTFIX", "°") if unit.name == units.DEGREE else ("UNIT", unit.name)))
        return unit is not None

    def _at_ordinal_ending(self) -> bool:
        """Only after a whole number and its own ending: `2st` and `\\pi rd` are products."""
        ending = _ORDINAL_ENDING.match(self.text, self.position)
        if not ending or self.item_has_variable or not self.text[self.position - 1].isdecimal():
            return False
        is_teen = self.text[: self.position - 1].endswith("1")
        usual = {"1": "st", "2": "nd", "3": "rd"}.get(self.text[self.position - 1], "th")
        return ending[1] == ("th" if is_teen else usual)

    def _read_numeral(self, found: re.Match[str]) -> None:
        digits = found["digits"] or found["bracketed_digits"]
        base = found["base"].removeprefix(TEXT_MARK)
        if base in vocabulary.NUMBER_WORDS:
            base = str(vocabulary.NUMBER_WORDS.index(base))
        if found["base_brace"] and "{" not in found[0]:
            self.position -= 1
        if re.search("[A-F]", digits):
            self._emit("LEAF", ("numeral", digits))
        else:
            self._emit("LEAF", number(Fraction(digits)))
        self._emit("UNIT", f"base {base}")

    def _read_repeating(self, found: re.Match[str]) -> None:
        period = found["barred"] or found["barred_digit"] or re.sub(r"\D", "", found["dotted"])
        head = Fraction(f"0{found['whole']}.{found['fixed']}0")
        tail = Fraction(int(period), (10 ** len(period) - 1) * 10 ** len(found["fixed"]))
        # Not a bare number: a question may ask for it as a fraction.
        self._emit("LEAF", ("product", number(head + tail)))

    def _read_number(self, found: re.Match[str]) -> None:
        if self._previous() == "_UNDERSCORE" and (
            base := _WHOLE_LOG_BASE.match(self.text, found.start())
        ):
            self.position = base.end()
            self._emit("LEAF", number(int(base[0])))
            return
        digits = found["mantissa"]
        value = number(int(digits) if digits.isdecimal() else Fraction(digits))
        if not self.dialect.e_is_exponent:
            self.position = found.end("mantissa")
        elif found["exponent"]:
            value = ("product", value, ("power", number(10), number(int(found["exponent"]))))
        self._emit("LEAF", value)

    def _read_begin(self, found: re.Match[str]) -> None:
        self._emit("_BEGIN_MATRIX")

    def _read_end(self, found: re.Match[str]) -> None:
        self._emit("_END_MATRIX")

    def _read_reals(self, found: re.Match[str]) -> None:
        self._emit("LEAF", ("constant", "reals"))

    def _read_accented(self, found: re.Match[str]) -> None:
        self._emit_variable(f"{found['accent']} {_NOT_PART_OF_NAME.sub('', found['accent_base'])}")

    def _read_command(self, found: re.Match[str]) -> None:
        if found[0] == r"\sqrt":
            self._emit("_ROOT")
        elif not self._read_name(found[0][1:]):
            self._read_sign(found)

    def _read_name(self, name: str) -> bool:
        if name in vocabulary.FUNCTIONS:
            decimal = name == "log" and self.dialect.log_is_decimal
            self._emit("FUNCTION", ("function", "lg" if decimal else vocabulary.FUNCTIONS[name]))
        elif name in vocabulary.CONSTANTS:
            self._emit("LEAF", ("constant", vocabulary.CONSTANTS[name]))
        elif name in vocabulary.VARIABLES:
            self._emit_variable(self._with_its_operand(name))
        else:
            return False
        return True

    def _with_its_operand(self, name: str) -> str:
        """Δx and ∠ABC are one name each, so their letters never cancel or change places."""
        pattern = _OPERANDS.get(name)
        operand = pattern.match(self.text, self.position) if pattern else None
        if not operand:
            return name
        self.position = operand.end()
        written = operand[1].removeprefix("\\")
        return f"{name} {min(written, written[::-1]) if name == 'angle' else written}"

    def _read_word(self, found: re.Match[str]) -> None:
        word = found["letters"]
        if word in ("and", "or"):
            if self._previous() == "SEPARATOR":
                self.tokens.pop()
            self._emit("SEPARATOR", word)
        elif word in vocabulary.CONSTRUCTORS and self.text.startswith("(", self.position):
            self._emit("FUNCTION", ("function", word))
        elif word.lower() in vocabulary.SCALES and self._previous() in _OPERAND_ENDS:
            self._emit("TIMES", "*")
            self._emit("LEAF", ("power", number(10), number(vocabulary.SCALES[word.lower()])))
        elif word == "U" and self._previous() in ("CLOSE", "_CLOSE_SET"):
            self._emit("SET_OPERATOR", r"\cup")
        elif self._read_name(word):
            pass
        elif self._is_word(word, found):
            self._emit("WORD", word)
        elif word[:-1] in vocabulary.FUNCTIONS:
            self._read_name(word[:-1])
            self._emit_variable(word[-1])
        else:
            for letter in word[:-1]:
                self._emit("LEAF", self._letter(letter))
            self._emit_variable(word[-1])

    def _is_word(self, letters: str, found: re.Match[str]) -> bool:
        """Whether a run of letters is a word, as `east` is, or a product, as `xyz` is."""
        if found["mark"]:
            return len(letters) > 1
        if self.is_prose and _ROMAN_NUMERAL.fullmatch(letters):
            return True
        if letters.lower() == "no" or (self._previous() == "WORD" and self.is_prose):
            return True
        if not self.dialect.letter_runs_are_words or letters in ascii_lowercase:
            return False
        is_coefficient_next = self.text[found.start() - 1 : found.start()].isdigit()
        return len(letters) > (2 if self.is_prose and not is_coefficient_next else 5)

    def _letter(self, letter: str) -> Tree:
        if self.dialect.python_constants:
            letter = {"I": "i", "j": "i", "E": "e"}.get(letter, letter)
        if letter in ("e", "i"):
            return ("constant", letter)
        self.item_has_variable = True
        return ("variable", letter)

    def _emit_variable(self, name: str) -> None:
        """Subscripts and primes are part of a name: x_0, x_{0} and x0 are one variable."""
        decoration = _DECORATION.match(self.text, self.position)
        if decoration and decoration[0] and not (name in "ei" and decoration[0].isdigit()):
            self.position = decoration.end()
            if decoration["subscript"]:
                name += "_" + _NOT_PART_OF_NAME.sub("", decoration["subscript"])
            name += decoration["before"] + decoration["after"]
        self._emit("LEAF", self._letter(name))

    def _read_sign(self, found: re.Match[str]) -> None:
        sign = found[0]
        innermost = self.open_brackets[-1] if self.open_brackets else None
        if sign == "|":
            closes = innermost == "|" and self._previous() in _OPERAND_ENDS
            self._emit("CLOSE" if closes else "OPEN", sign)
        elif sign == "[" and self._previous() == "_ROOT":
            self._emit("_OPEN_INDEX")
        elif sign == "]" and innermost == "_OPEN_INDEX":
            self._emit("_CLOSE_INDEX")
        elif sign in units.CURRENCIES:
            self._emit("UNIT" if self._previous() == "LEAF" else "CURRENCY", units.CURRENCIES[sign])
        elif sign in _PUNCTUATION:
            self._emit(_PUNCTUATION[sign], sign)
            opens_set = sign == r"\{" or (sign == "{" and found.start() == 0)
            if opens_set and (builder := _SET_BUILDER.match(self.text, self.position)):
                self.position = builder.end()
                self._emit("SUCH_THAT", builder[1].removeprefix("\\"))
        else:
            raise UnreadableError(sign)
