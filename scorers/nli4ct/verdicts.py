"""Reading Entailment or Contradiction from a model's reply."""

import re
from collections.abc import Iterator

from lm_eval_reasoning.scorers.nli4ct.labels import CONTRADICTION, ENTAILMENT

# How far before a verdict its negation, subject or condition may stand.
_REACH = 120
_MARKUP = re.compile(r"""\\[a-z]+(?=\{)|[*_#`$\\{}\[\]"“”«»]|</?\w{1,12}>|(?<!\w)'|'(?!\w)""")
_MARKER = re.compile(
    r"\bfinal answer\b(?![.!?,])(?: is| remains| would be)?"
    r"|\b(?:the|my|correct|updated|revised) answer (?:is|remains|would be)\b"
    r"|(?<![\w-])(?:answer|label|verdict|prediction) ?[:=]"
)
_SENTENCE = re.compile(r"(?:[^.!?;:\n]|[.:](?=\d))+[.!?]*")

_YES = re.compile(r"yes\b(?! or\b|/)")
_NO = re.compile(r"no(?: ?(?:$|[,;:.!(–—]|- )| (?:it|the|this|that|because|since|as)\b)")
_LABEL = r"(?:entail|contradict)\w*"
_ADVERBS = r"(?:(?:not|also|still|indeed|therefore|thus|thereby|\w+ly|most|to|be|been) ){0,5}"
_COPULA = rf"(?:(?:is|was|be|seems?|appears?|remains?|holds?|considered)(?:n't)?|'s) {_ADVERBS}"
_ABOUT = r"(?:statement|claim|hypothesis|assertion)"
_OPEN = (
    r"neutral\b|undetermined|indeterminate|undecided|inconclusive|insufficient"
    r"|(?:not|n't) (?:\w+ ){0,2}(?:enough|sufficient) (?:\w+ )?"
    r"(?:information|evidence|data|context)"
    r"|(?:cannot|can not|can't|could not|unable to|impossible to|not possible to) (?:be )?"
    r"(?:\w+ly )?(?:determine|decide|verif|say|tell|answer|assess)"
    r"|(?:not sure|unsure|(?:do not|don't) know)\b"
)
_TERM = re.compile(
    rf"\b(?:(?P<open>{_OPEN})"
    rf"|(?P<both>(?:{_LABEL}|true|false|support\w*),? ?(?:or|nor|/|vs\.?|versus) ?(?:an? )?"
    rf"(?:{_LABEL}|true|false|refut\w*))"
    r"|(?P<entails>entail\w*|makes? (?:logical )?sense"
    rf"|(?:support|confirm|impl(?:y|ie))s? (?:the|this) {_ABOUT})"
    rf"|(?P<contradicts>contradict\w*|refutes? (?:the|this) {_ABOUT})"
    r"|(?P<true>(?:true|correct|accurate|valid|supported)\b(?! that| answer| label))"
    r"|(?P<false>(?:false|incorrect|inaccurate|invalid|untrue|unsupported|refuted)\b)"
    r"|(?P<follows>follows?\b(?![ -]up))"
    r"|(?P<vague>(?:unknown|unclear|uncertain|neither|both|maybe|n/a)\b))"
)
_SUBJECT = re.compile(rf"\b{_ABOUT}\b")
_SAID_OF_SOMETHING = re.compile(rf"{_COPULA}$")
_SAID_OF_IT = re.compile(
    rf"\b(?:it|this|which|answer) ?(?:(?:can|could|would|must)\S* )?{_COPULA}$"
)
_IT_FOLLOWS = re.compile(rf"\b(?:{_ABOUT}|it|this) (?:does(?:n't)? )?{_ADVERBS}$")
_NEGATED = re.compile(
    r"(?:\b(?:not|no|non|never|nothing|cannot|without|fails? to|rather than|instead of)|n't)[ -]"
    r"(?:(?:an?|the|any|be|been|in|of|to|for|seem|appear|see|find|considered|case|such|real|clear"
    r"|direct|logical|apparent|evidence|here|that|(?!only)\w+ly) ){0,5}$"
    r"|(?:\bnot|n't) (?:think|believe|conclude|agree)\b[^,;:]*$"
)
_SUPPOSED = re.compile(r"\b(?:if|whether|unless)\b[^,;:]*$")
_CONCLUDES = re.compile(r"[,;:] |\b(?:so|but|therefore|thus|hence)\b")


def read_verdict(text: str) -> str | None:
    """`Entailment`, `Contradiction`, or None if the reply does not decide."""
    reply = text.lower().rpartition("</think>")[2]
    if "<think>" in reply:
        return None
    plain = re.sub(r"[^\S\n]+", " ", _MARKUP.sub(" ", reply.replace("’", "'")))
    *before, after = _MARKER.split(plain)
    sentences = [s.lstrip(" :=-–—>(").strip() for s in _SENTENCE.findall(after)]
    sentences = [sentence for sentence in sentences if re.search(r"[^\W\d]", sentence)]
    stated = [list(_stated(sentence, place == 0)) for place, sentence in enumerate(sentences)]
    if before and stated and stated[0]:
        return stated[0][0]
    return next((verdicts[-1] for verdicts in reversed(stated) if verdicts), None)


def _stated(sentence: str, is_first: bool) -> Iterator[str | None]:
    """Each verdict of a sentence, in order. None is the verdict that nothing can be decided."""
    if sentence.endswith("?"):
        return
    terms = list(_verdict_terms(sentence))
    # In "yes, it is a contradiction", the word agrees with what follows.
    if not terms and (is_first or sentence.rstrip(".! ") in ("yes", "no")):
        if _YES.match(sentence):
            yield ENTAILMENT
        elif _NO.match(sentence):
            yield CONTRADICTION
    yield from terms


def _verdict_terms(sentence: str) -> Iterator[str | None]:
    subject = _SUBJECT.search(sentence)
    open_until = 0
    for term in _TERM.finditer(sentence):
        kind, lead = term.lastgroup, sentence[max(0, term.start() - _REACH) : term.start()]
        if term.start() < open_until:
            continue
        if kind in ("open", "both"):
            # In "not enough to show that it is true", the rest of the clause decides nothing.
            turn = _CONCLUDES.search(sentence, term.end())
            open_until = turn.start() if turn else len(sentence)
            yield None
        elif _is_verdict(term, lead, bool(subject and subject.start() < term.start())):
            entails = kind in ("entails", "true", "follows")
            negated = bool(_NEGATED.search(lead))
            yield None if kind == "vague" else ENTAILMENT if entails != negated else CONTRADICTION


def _is_verdict(term: re.Match[str], lead: str, after_subject: bool) -> bool:
    """Words such as "correct" count only alone, or when they are said of the statement."""
    if _SUPPOSED.search(lead):
        return False
    if term.lastgroup in ("entails", "contradicts"):
        return True
    if term.lastgroup == "follows":
        return bool(_IT_FOLLOWS.search(lead)) and not term.string.startswith(" that", term.end())
    if lead in ("", "not "):
        return bool(re.match(r" ?(?:$|[,;:.!(]|- |by\b|because\b)", term.string[term.end() :]))
    if term.lastgroup == "vague":
        return bool(_SAID_OF_IT.search(lead))
    return bool(_SAID_OF_IT.search(lead) or (after_subject and _SAID_OF_SOMETHING.search(lead)))
