"""Reduce the many ways to typeset an answer to one, before it is split into tokens."""

import re
import unicodedata

# Put before each word that was set as text, since `\text{m}` is a unit and `m` is a variable.
TEXT_MARK = "\x02"

_SIGNS = {
    **dict.fromkeys("−–—‐‑", "-"),
    **dict.fromkeys("×·⋅∙∗", "*"),
    **dict.fromkeys("÷⁄∕", "/"),
    **dict.fromkeys("≤⩽≦", "<="),
    **dict.fromkeys("≥⩾≧", ">="),
    **dict.fromkeys("µμ", r"\mu "),
    **dict.fromkeys(f"{TEXT_MARK}\u200b\ufeff", ""),
    "≠": r"\ne ", "≈": r"\approx ", "±": r"\pm ", "∓": r"\mp ", "∞": r"\infty ", "∈": r"\in ",
    "∪": r"\cup ", "∩": r"\cap ", "∖": r"\setminus ", "∅": r"\emptyset ", "ℝ": r"\mathbb{R}",
    "⌊": r"\lfloor ", "⌋": r"\rfloor ", "⌈": r"\lceil ", "⌉": r"\rceil ", "⟨": r"\langle ",
    "⟩": r"\rangle ", "∛": r"\sqrt[3]", "º": "°", "℃": "°C", "℉": "°F", "′": "'", "’": "'",
    "¢": " cents", "。": ".", "、": ",", "~": " ", "λ": r"\lambda ", "Å": r"\AA ",
}  # fmt: skip
_TRANSLATION = str.maketrans(_SIGNS)
_SUPERSCRIPT = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ]+")
_SUBSCRIPT = re.compile("[₀-₉]+")
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_GREEK_LETTER = re.compile("[Α-Ωα-ω]")

_COMMAND = re.compile(r"\\(?:(?:left|right)\.|[A-Za-z]+|.)|\$", re.DOTALL)
_REPLACED_COMMANDS = {
    "": r"$ \( \) \[ \] \! \left \right \left. \right. \big \Big \bigg \Bigg \bigl \bigr \Bigl "
    r"\Bigr \biggl \biggr \Biggl \Biggr \middle \displaystyle \textstyle \limits \rm \bf \it "
    r"\small \large \Large \LARGE \huge \Huge",
    " ": r"\, \; \: \> \quad \qquad \thinspace \enspace \space",
    r"\frac": r"\dfrac \tfrac \cfrac \nicefrac \sfrac",
    r"\binom": r"\dbinom \tbinom",
    "*": r"\cdot \times \ast",
    "/": r"\div",
    "%": r"\%",
    "°": r"\degree \textdegree",
    "<": r"\lt",
    ">": r"\gt",
    "<=": r"\le \leq \leqslant \leqq",
    ">=": r"\ge \geq \geqslant \geqq",
    "|": r"\vert \lvert \rvert \mid",
    ":": r"\colon",
    "[": r"\lbrack",
    "]": r"\rbrack",
    r"\{": r"\lbrace",
    r"\}": r"\rbrace",
    r"\$": r"\textdollar",
    r"\ne": r"\neq",
    r"\emptyset": r"\varnothing",
    r"\setminus": r"\backslash \smallsetminus",
    r"\phi": r"\varphi",
    r"\epsilon": r"\varepsilon",
    r"\overline": r"\bar",
    r"\vec": r"\overrightarrow",
    "...": r"\ldots \dots \cdots",
    " and ": r"\land \wedge",
    " or ": r"\lor \vee",
}
_REPLACEMENTS = {old: new for new, olds in _REPLACED_COMMANDS.items() for old in olds.split()}
_REPLACEMENTS |= {"\\ ": " ", "\\\n": " "}

_WRAPPER_OR_BRACE = re.compile(
    r"\\(?:(?P<text>text(?:bf|it|rm|sf|tt|normal)?|[mh]box|mathrm|emph)"
    r"|boxed|fbox|math(?:bf|it|sf|tt)|boldsymbol|bm|operatorname|underline)\s*\{"
    r"|\\[A-Za-z]+|\\.|[{}]|(?P<word>[A-Za-z]+)"
)

_UNIT_IN_BRACES = rf"\{{ ?({TEXT_MARK}[A-Za-z]+ ?(?:\^\d|\^\{{\d\}})?) ?\}}"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"^\*\*(.+)\*\*\.?$", r"\1"),
        (r"\^ ?(?:\\circ|°|\{ ?(?:\\circ|°) ?\})|(?<=\d)\\circ", "°"),
        (rf"\{{ ?\}}°|(?<=\d)\^(?:o|\{{ ?{TEXT_MARK}?o ?\}})(?!\w)", "°"),
        (r'^["`]([^"`]*)["`]$|^(.*)\\\\$', r"\1\2"),
        (r"\\(?:color|textcolor|hspace) ?\{[\w.]+\} ?|(?<=\\\\)\[\d+(?:pt|mm|ex)\]", ""),
        (r"\\not ?=| != ", r"\\ne "),
        (r"\+/-", r"\\pm "),
        (r"\{:\}", ":"),
        (r"^<([^<>]*,[^<>]*)>$", r"\\langle \1\\rangle"),
        (rf"\(({TEXT_MARK}?base \d+)\)", r"\1"),
        (rf"(?<=[\d}}]) ?\\frac{_UNIT_IN_BRACES}{_UNIT_IN_BRACES}$", r" \1/\2"),
        (rf"(?i)^(?:\\approx\b|=|{TEXT_MARK}?(?:(?:approximately|about) |answer ?:)) ?", ""),
        (rf"\( ?({TEXT_MARK}?or .*)\)$", r" \1"),
        (r"^([a-z]) ?\\in ?\\mathbb\{R\} ?, ?(?=\1 ?(?:[<>]|\\ne))", ""),
        (r"^\]([^\[\]]*+)\[$", r"(\1)"),
        # 0.1666... and 0.(3) repeat. 1.414... is only the start of a number.
        (r"(\.\d{0,12}?)(\d{1,12}?)\2++ ?\.{3,4}", r"\1\\overline{\2}"),
        (r"(?<=\d\.)\((\d++)\)$", r"\\overline{\1}"),
        (r"(?<![<>])= ?(-?\d++\.\d++) ?\.{3,4}$", r"\\approx \1"),
        (r"\bm ?(?=\\angle)", ""),
        (r"\^ ?(?:\\prime|\{ ?\\prime ?\})", "'"),
        (r"\^ ?\{ ?\\prime ?\\prime ?\}", "''"),
        (r"- ?(\\\$|[€£¥])", r"\1-"),
        (r"(?<=\d) ?x ?(?=10\^)", "*"),
        (r"√ ?([\d.]+)", r"\\sqrt{\1}"),
        ("√", r"\\sqrt "),
        (r"^(?:\[ ?\]|\{ ?\}|set\(\))$", r"\\emptyset"),
        (r"(?<![\d.^_/])(\d++) (\d++)/(\d++)(?![.^]|\*\*)", r"\1\\frac{\2}{\3}"),
        (r"\\overline ?\{([A-Z]{2})\}", r"\1"),
        (r"(?<=[\w)}]) ?[.,;]$|(?<=[\]%°]) ?[.,;]$", ""),
    ]
]
_VECTOR = r"\\(?:mathbf|boldsymbol|vec|overrightarrow|hat) ?(?:\{[A-Za-z]{1,2}\}|[a-z])"
# It does not commute, so it gets a name that the grammar does not read.
_CROSS_PRODUCT = re.compile(rf"({_VECTOR}[ )]{{0,4}})(?:\\times|×)(?=[ (]{{0,4}}{_VECTOR})")
_SYSTEM = re.compile(r"\\begin\{(cases|aligned|align\*?)\}(.*?)(?:\\\\ ?)?\\end\{\1\}")
_TYPESET_THOUSANDS = re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\,) *+(?=\d{3}(?!\d))")
_SPACED_THOUSANDS = re.compile(r"(?<![\d.^_/])(?<!\d )[1-9]\d{0,2}(?: \d{3})+(?![\d/]| \d)")
_MEANINGLESS_SPACE = re.compile(r"(?<!\d) | (?!\d)")
_BRACED_CHARACTER = re.compile(r"(?<=[_^])\{(\w)\}(?!\d)")


def normalise(answer: str) -> str:
    """`answer` without its layout: delimiters, sizes, fonts, spacing and Unicode signs."""
    text = _TYPESET_THOUSANDS.sub("", answer)
    text = _CROSS_PRODUCT.sub(r"\1\\cross ", text)
    text = text.translate(_TRANSLATION) if text.isascii() else _spell_unicode(text)
    text = _COMMAND.sub(_replace_command, text)
    text = " ".join(_unwrap(text).split())
    if system := _SYSTEM.fullmatch(text):
        text = re.sub(r"(?:, ?)?\\\\", ",", system[2].replace("&=", "=")).strip()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return _SPACED_THOUSANDS.sub(lambda number: number[0].replace(" ", ""), text).strip()


def spelling(normalised: str) -> str:
    """What two writings of the same characters have in common."""
    return _BRACED_CHARACTER.sub(
        r"\1", _MEANINGLESS_SPACE.sub("", normalised.replace(TEXT_MARK, ""))
    )


def _spell_unicode(text: str) -> str:
    def plain(found: re.Match[str]) -> str:
        return unicodedata.normalize("NFKC", found[0])

    text = _SUPERSCRIPT.sub(lambda found: f"^{{{plain(found)}}}", text)
    text = _SUBSCRIPT.sub(lambda found: f"_{{{plain(found)}}}", text)
    text = _VULGAR_FRACTION.sub(lambda found: rf"\frac{{{plain(found)}}}".replace("⁄", "}{"), text)
    text = unicodedata.normalize("NFKC", text.translate(_TRANSLATION))
    return _GREEK_LETTER.sub(_greek_command, text)


def _greek_command(letter: re.Match[str]) -> str:
    name = unicodedata.name(letter[0], "unassigned").split()[-1]
    return f"\\{name.capitalize() if letter[0].isupper() else name.lower()} "


def _replace_command(command: re.Match[str]) -> str:
    replacement = _REPLACEMENTS.get(command[0], command[0])
    # Nothing in place of `\left` would join `\pi\left x` into one unknown command.
    joins_letters = command.string[command.end() : command.end() + 1].isalpha()
    return " " if not replacement and joins_letters else replacement


def _unwrap(text: str) -> str:
    """Remove font commands and boxes, marking the words that were set as text."""
    # For each open brace: what replaces its partner, and whether its content is text.
    open_braces = [("}", False)]

    def replace(found: re.Match[str]) -> str:
        in_text = open_braces[-1][1]
        if found["word"]:
            return TEXT_MARK + found[0] if in_text else found[0]
        if found[0] == "}":
            return open_braces.pop()[0] if len(open_braces) > 1 else "}"
        if found[0] == "{":
            open_braces.append(("}", in_text))
        elif found[0].endswith("{") and found[0] != r"\{":
            is_script = text.endswith(("^", "_"), 0, found.start())
            open_braces.append(("}" if is_script else " ", bool(found["text"])))
            return "{" if is_script else " "
        return found[0]

    return _WRAPPER_OR_BRACE.sub(replace, text)
