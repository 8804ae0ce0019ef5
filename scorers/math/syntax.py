"""Parse tokens with the LALR grammar. The whole text parses, or none of it does."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args
from lark.lexer import Lexer

from lm_eval_reasoning.scorers.math import trees
from lm_eval_reasoning.scorers.math.juxtaposition import multiply_or_apply
from lm_eval_reasoning.scorers.math.lexer import Lexeme
from lm_eval_reasoning.scorers.math.trees import Tree, UnreadableError

MAX_DEPTH = 80

_ENCLOSING_FUNCTIONS = {"||": "abs", r"\lfloor\rfloor": "floor", r"\lceil\rceil": "ceil"}
_BRACKET_PAIRS = {"()", "[]", "(]", "[)", r"\langle\rangle"}
_POSTFIX_FUNCTIONS = {"!": "factorial", "!!": "fac2", "%": "percent", "°": "degree"}


def parse(tokens: list[Lexeme]) -> Tree:
    if len(tokens) == 1 and tokens[0][0] == "LEAF":
        tree: Tree = tokens[0][1]
        return tree
    try:
        tree = _parser().parse(tokens)  # type: ignore[assignment]
    except UnexpectedInput as error:
        raise UnreadableError from error
    if trees.depth(tree) > MAX_DEPTH:
        raise UnreadableError("nested too deeply")
    return tree


@cache
def _parser() -> Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, start="listing", parser="lalr", lexer=_Tokens, transformer=_Builder())


class _Tokens(Lexer):
    def __init__(self, configuration: Any) -> None:
        pass

    def lex(self, tokens: list[Lexeme]) -> Iterator[Token]:  # type: ignore[override]
        for kind, value in tokens:
            token = Token(kind, value if isinstance(value, str) else "")
            token.value = value
            yield token


@v_args(inline=True)
class _Builder(Transformer[Token, Tree]):
    """One method a grammar rule. Operators reach it as strings, between their operands."""

    def leaf(self, token: Token) -> Any:
        return token.value

    def listing(self, *parts: Any) -> Tree:
        return ("list", frozenset(parts[1::2]), *parts[::2])

    def clause(self, *parts: Any) -> Tree:
        return ("relation", *parts)

    def side(self, *parts: Any) -> Tree:
        return ("set operation", *parts)

    def ratio(self, *terms: Tree) -> Tree:
        return ("ratio", *terms)

    def quantity(self, value: Tree, unit: str) -> Tree:
        return ("quantity", value, str(unit))

    def price(self, currency: str, value: Tree, unit: str | None = None) -> Tree:
        return ("quantity", value, " ".join(dict.fromkeys(map(str, (currency, unit or currency)))))

    def words(self, *words: str) -> Tree:
        return ("words", " ".join(words))

    def sum(self, first: Tree, *rest: Any) -> Tree:
        return ("sum", first, *map(self.signed, rest[::2], rest[1::2], strict=True))

    def term(self, first: Tree, *rest: Any) -> Tree:
        factors = [first]
        for operator, operand in zip(rest[::2], rest[1::2], strict=True):
            if operator == "*":
                factors.append(operand)
            elif operand[0] == "juxtaposed":  # Left to right: 1/2x is half of x.
                factors += [trees.reciprocal(operand[1]), *operand[2:]]
            else:
                factors.append(trees.reciprocal(operand))
        return ("product", *factors)

    def signed(self, sign: str, operand: Tree) -> Tree:
        if sign == "+":
            return operand
        if sign == "-" and operand[0] == "juxtaposed":
            return ("juxtaposed", trees.negative(operand[1]), *operand[2:])
        return trees.negative(operand) if sign == "-" else ("either sign", sign, operand)

    def juxtaposition(self, *factors: Tree) -> Tree:
        return multiply_or_apply(factors)

    def power(self, base: Tree, exponent: Tree) -> Tree:
        return ("power", base, exponent)

    def postfix(self, operand: Tree, sign: str) -> Tree:
        return ("call", _POSTFIX_FUNCTIONS[sign], operand)

    def function_with_base(self, function: Token, base: Tree) -> Tree:
        if function.value[1] not in ("log", "lg"):
            raise UnreadableError("only a logarithm has a base")
        return ("function", "log", base)

    def fraction(self, command: str, top: Tree, bottom: Tree) -> Tree:
        if command in (r"\binom", r"\choose"):
            return ("call", "binomial", top, bottom)
        return _derivative(top, bottom) or ("fraction", top, bottom)

    def infix_fraction(self, top: Tree, command: str, bottom: Tree) -> Tree:
        return self.fraction(command, top, bottom)

    def root(self, *index_and_radicand: Tree) -> Tree:
        if len(index_and_radicand) == 1:
            return ("call", "sqrt", *index_and_radicand)
        return ("call", "root", *reversed(index_and_radicand))

    def set(self, content: Tree | None = None) -> Tree:
        return ("set", *(_items(content) if content else ()))

    def set_builder(self, variable: str, condition: Tree) -> Tree:
        return ("set builder", str(variable), condition)

    def matrix(self, *rows: Tree) -> Tree:
        return ("matrix", *rows)

    def row(self, *cells: Tree) -> Tree:
        return ("row", *cells)

    def group(self, content: Tree) -> Tree:
        if content[0] == "list":
            return ("set", *_items(content))
        return content if content[0] == "group" else ("group", content)

    def brackets(self, opening: str, content: Tree, closing: str) -> Tree:
        pair = opening + closing
        if pair in _ENCLOSING_FUNCTIONS:
            return ("call", _ENCLOSING_FUNCTIONS[pair], content)
        if pair not in _BRACKET_PAIRS:
            raise UnreadableError(pair)
        if pair == "()" and content[:2] == ("brackets", "()"):
            return content
        return ("brackets", pair, *_items(content))


def _items(content: Tree) -> Tree:
    is_plain_list = content[0] == "list" and content[1] <= {",", ";"}
    return content[2:] if is_plain_list else (content,)


def _derivative(top: Tree, bottom: Tree) -> Tree | None:
    """dx/dt as a variable of its own, so that its two d's never cancel."""
    if not all(side[0] == "group" for side in (top, bottom)) or bottom[1][0] != "juxtaposed":
        return None
    upper = top[1][1] if top[1][0] == "juxtaposed" else top[1]
    d = ("variable", "d")
    if bottom[1][1] == d and (upper == d or upper[:2] == ("power", d)):
        if trees.depth(top) + trees.depth(bottom) > 12:
            raise UnreadableError("not a simple derivative")
        nodes = (node for side in (top, bottom) for node in trees.walk(side) if node[0] != "group")
        outline = [part for node in nodes for part in node if type(part) is not tuple]
        return ("variable", " ".join(map(str, outline)))
    return None
