"""The verdicts that one sentence states. The sentence is in lower case, with no markup."""

import re
from collections.abc import Iterator

from lm_eval_reasoning.scorers.nli4ct.labels import CONTRADICTION, ENTAILMENT

# How far from a verdict its negation, subject or condition may stand.
_REACH = 120
_LABEL = r"(?:entail|contradict)\w*"
_ADVERBS = r"(?:(?:not|also|still|indeed|therefore|thus|thereby|\w+ly|most|to|be|been) ){0,5}"
_COPULA = rf"(?:(?:is|was|be|seems?|appears?|remains?|holds?|considered)(?:n't)?|'s) {_ADVERBS}"
_ABOUT = r"(?:statement|claim|hypothesis|assertion)"
_KNOWLEDGE = r"(?:information|evidence|data|context|detail|basis|support)"
_OPEN = (
    # "Insufficient evidence" leaves the question open, and "insufficient renal function" does not.
    r"(?:neutral|undetermined|indeterminate|undecided|inconclusive|insufficient)\b"
    rf"(?:(?! [a-z])|(?= (?:\w+ )?{_KNOWLEDGE})"
    r"|(?= (?:to|for|in|on|as|at|and|or|but|so|since|because|given|based|due|with|from|about"
    r"|regarding|whether|if|here|is|the|this|it)\b))"
    rf"|(?:not|n't) (?:\w+ ){{0,2}}(?:enough|sufficient) (?:\w+ )?{_KNOWLEDGE}"
    r"|(?:cannot|can not|can't|could not|unable to|impossible to|not possible to) (?:be )?"
    r"(?:\w+ly )?(?:determine|decide|verif|say|tell|answer|assess)"
    r"|(?:not sure|unsure|(?:do not|don't) know)\b"
)
_TERM = re.compile(
    rf"\b(?:(?P<open>{_OPEN})"
    rf"|(?P<both>(?:{_LABEL}|true|false|support\w*),? ?(?:or|nor|/|vs\.?|versus) ?(?:an? )?"
    rf"(?:{_LABEL}|true|false|refut\w*)|(?:between|both|are|of) {_LABEL} and {_LABEL})"
    r"|(?P<entails>entail\w*|makes? (?:logical )?sense"
    rf"|(?:support|confirm|impl(?:y|ie))s? (?:the|this) {_ABOUT})"
    rf"|(?P<contradicts>contradict\w*|refutes? (?:the|this) {_ABOUT})"
    r"|(?P<true>(?:true|correct|accurate|valid|supported)\b(?! that| answer| label))"
    r"|(?P<false>(?:false|incorrect|inaccurate|invalid|untrue|unsupported|refuted)\b)"
    r"|(?P<follows>follows?\b(?![ -]up))"
    r"|(?P<vague>(?:unknown|unclear|uncertain|neither|both|maybe|n/a)\b))"
)
SUBJECT = re.compile(rf"\b{_ABOUT}\b")
_SAID_OF_SOMETHING = re.compile(rf"{_COPULA}$")
_SAID_OF_IT = re.compile(
    rf"\b(?:it|this|which|answer) ?(?:(?:can|could|would|must)\S* )?{_COPULA}$"
)
_SAID_OF_AN_ARGUMENT = re.compile(
    r"\b(?:agents? ?\d*|agent\S* \w+|you|reasoning|calculation|analysis|argument|arithmetic) "
    rf"{_COPULA}$"
)
_IT_FOLLOWS = re.compile(rf"\b(?:{_ABOUT}|it|this) (?:does(?:n't)? )?{_ADVERBS}$")
_NEGATED = re.compile(
    r"(?:\b(?:not|no|non|never|nothing|cannot|without|fails? to|rather than|instead of)|n't)[ -]"
    r"(?:(?:an?|the|any|be|been|in|of|to|for|seem|appear|see|find|considered|case|such|real|clear"
    r"|direct|logical|apparent|evidence|here|that|(?!only)\w+ly) ){0,5}$"
    r"|(?:\bnot|n't) (?:think|believe|conclude|agree)\b[^,;:]*$"
    r"|\b(?:nothing|no (?:evidence|information|data)) (?:in|from) (?:\w+ ){1,5}$"
)
_SUPPOSED = re.compile(r"\b(?:if|whether|unless)\b[^,;:]*$|\bfor [^,;:]+ to be (?:an? )?$")
_SET_ASIDE = re.compile(r"\b(?:over|(?<!rather )than|from|despite) (?:an? |the )?$")
_WOULD = re.compile(r"\b(?:would|could)(?:n't)? (?:\w+ ){0,3}$")
_CONDITION = re.compile(r"\b(?:(?<!even )if|unless)\b")
_WOULD_NEED = re.compile(r" (?:would (?:require|need|mean)|requires|needs)\b")
# As in "the regimen entails six cycles" and "the agents contradict each other".
_TREATMENT = re.compile(r"\b(?:intervention|treatment|regimen|protocol|procedure|therapy) $")
_OF_THE_STATEMENT = re.compile(rf" (?:that|it|(?:the|this) {_ABOUT})\b|\W*$")
_EACH_OTHER = re.compile(r" (?:each other|one another|themselves|agent|(?:my|your|their) )")
_CONCLUDES = re.compile(r"[,;:] |\b(?:so|but|therefore|thus|hence)\b")


def stated_verdicts(sentence: str) -> Iterator[str | None]:
    """In order. None is the verdict that nothing can be decided."""
    subject = SUBJECT.search(sentence)
    open_until = 0
    for term in _TERM.finditer(sentence):
        if term.start() < open_until:
            continue
        kind, lead = term.lastgroup, sentence[max(0, term.start() - _REACH) : term.start()]
        rest = sentence[term.end() : term.end() + _REACH]
        after_subject = bool(subject and subject.start() < term.start())
        if kind in ("open", "both"):
            # In "not enough to show that it is true", the rest of the clause decides nothing.
            turn = _CONCLUDES.search(sentence, term.end())
            open_until = turn.start() if turn else len(sentence)
            yield None
        elif not _is_only_mentioned(lead, rest) and _is_verdict(kind, lead, rest, after_subject):
            entails = kind in ("entails", "true", "follows")
            negated = bool(_NEGATED.search(lead))
            yield None if kind == "vague" else ENTAILMENT if entails != negated else CONTRADICTION


def _is_only_mentioned(lead: str, rest: str) -> bool:
    if _SUPPOSED.search(lead) or _SET_ASIDE.search(lead) or _WOULD_NEED.match(rest):
        return True
    return bool(_WOULD.search(lead) and (_CONDITION.search(rest) or _CONDITION.match(lead)))


def _is_verdict(kind: str | None, lead: str, rest: str, after_subject: bool) -> bool:
    """Words such as "correct" count only alone, or when they are said of the statement."""
    if kind == "entails":
        return not _TREATMENT.search(lead) or bool(_OF_THE_STATEMENT.match(rest))
    if kind == "contradicts":
        return not _EACH_OTHER.match(rest)
    if kind == "follows":
        return bool(_IT_FOLLOWS.search(lead)) and not rest.startswith(" that")
    if lead in ("", "not "):
        return bool(re.match(r" ?(?:$|[,;:.!(]|- |by\b|because\b)", rest))
    if _SAID_OF_IT.search(lead):
        return True
    is_predicate = _SAID_OF_SOMETHING.search(lead) and not _SAID_OF_AN_ARGUMENT.search(lead)
    return kind != "vague" and after_subject and bool(is_predicate)
