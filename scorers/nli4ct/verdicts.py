"""Reading Entailment or Contradiction from a model's reply: which of its verdicts decides."""

import re
from itertools import pairwise

from lm_eval_reasoning.scorers.nli4ct.labels import CONTRADICTION, ENTAILMENT
from lm_eval_reasoning.scorers.nli4ct.wording import SUBJECT, stated_verdicts
from lm_eval_reasoning.scorers.thinking import after_thinking

_MARKUP = re.compile(r"""\\[a-z]+(?=\{)|[*_#`$\\{}\[\]"“”«»]|</?\w{1,12}>|(?<!\w)'|'(?!\w)""")
_MARKER = re.compile(
    r"\bfinal answer\b(?![.!?,])(?: is| remains| would be)?"
    r"|\b(?:the|my|correct|updated|revised) answer (?:is|remains|would be)\b"
    r"|\b(?:correct|right) (?:option|choice|label) is\b"
    r"|(?<![\w-])(?:answer|label|verdict|prediction) ?[:=]"
)
_SENTENCE = re.compile(r"(?:[^.!?;:\n]|[.:](?=\d))+[.!?]*")
_ITEM = r" ?(?:(?:[-•]|\(?\w[.)]) ?)?"
_LISTED_OPTIONS = re.compile(
    rf"(?:^|(?<=options:)){_ITEM}(entailment|contradiction) ?[,\n]"
    rf"{_ITEM}(?!\1)(?:entailment|contradiction) ?$",
    re.MULTILINE,
)
_AGENT = r"agents? ?(?:\d+|[\w-]{1,20})?"
_QUOTATION = re.compile(
    rf"^[ >-]*{_AGENT} ?:.*"
    rf"|\b{_AGENT}(?:'s (?:\w+ ){{1,2}}(?:is|was|of)| (?:\w+ )?(?:said|says?|wrote|chose|"
    r"(?:answer|claim|argue?|conclude?|think|suggest|insist|vote?)(?:s|ed)?))\b"
    r"(?:(?!,? (?:but|however|while|whereas|yet|so|and i)\b|, (?:i|my)\b)[^.!?;\n]|\.(?=\d))*",
    re.MULTILINE,
)
_AGREEMENT = re.compile(
    r"(?<!not )(?<!n't )\b(?:agree|concur|convinc|persuad|correctly|rightly)"
    r"|\b(?:is|are|'s|'re) (?:right|correct)\b"
)
_YES = re.compile(r"yes\b(?! or\b|/)")
_NO = re.compile(r"no(?: ?(?:$|[,;:.!(–—]|- )| (?:it|the|this|that|because|since|as)\b)")
# The words of the task's question. Reasoning uses them too, so they count only as a last resort.
_DOES_NOT_IMPLY = re.compile(r"(?:\bnot|n't) (?:\w+ly )?imply\b")
_IMPLIES = re.compile(r"(?:this|it|the (?:\w+ ){1,3})\s?(?:does imply|implies) that\b.*\.$")


def read_verdict(text: str) -> str | None:
    """`Entailment`, `Contradiction`, or None if the reply does not decide."""
    reply = after_thinking(text.lower())
    plain = re.sub(r"[^\S\n]+", " ", _MARKUP.sub(" ", reply.replace("’", "'")))
    plain = _LISTED_OPTIONS.sub(" entailment or contradiction", plain)
    own = _without_quotations(plain)
    verdicts = _deciding(own) or (_deciding(plain) if own != plain else [])
    return verdicts[0] if verdicts else None


def _without_quotations(reply: str) -> str:
    """What another agent said is not the reply's verdict, unless the reply agrees with it."""
    return reply if _AGREEMENT.search(reply) else _QUOTATION.sub(" ", reply)


def _deciding(reply: str) -> list[str | None]:
    """The verdict that decides, or nothing if the reply states none."""
    *before, after = _MARKER.split(reply)
    sentences = [s.lstrip(" :=-–—>(").strip() for s in _SENTENCE.findall(after)]
    sentences = [sentence for sentence in sentences if re.search(r"[^\W\d]", sentence)]
    stated = [_stated(sentence, previous) for previous, sentence in pairwise(["", *sentences])]
    if before and stated and stated[0]:
        return stated[0][:1]
    return next((verdicts[-1:] for verdicts in reversed(stated) if verdicts), _implied(sentences))


def _stated(sentence: str, previous: str) -> list[str | None]:
    if sentence.endswith("?"):
        return []
    # In "yes, it is a contradiction", the word agrees with what follows.
    if verdicts := list(stated_verdicts(sentence)):
        return verdicts
    is_yes = bool(_YES.match(sentence))
    if not (is_yes or _NO.match(sentence)):
        return []
    if previous.endswith("?"):
        return _reply_to(previous, is_yes)
    if previous and sentence.rstrip(".! ") not in ("yes", "no"):
        return []
    return [ENTAILMENT if is_yes else CONTRADICTION]


def _reply_to(question: str, is_yes: bool) -> list[str | None]:
    """A no to "is it a contradiction?" is Entailment, and a no to "did anyone die?" is nothing."""
    asked = list(stated_verdicts(question))
    if not (asked or SUBJECT.search(question) or "imply" in question):
        return []
    return [ENTAILMENT if is_yes != (asked == [CONTRADICTION]) else CONTRADICTION]


def _implied(sentences: list[str]) -> list[str | None]:
    if any(_DOES_NOT_IMPLY.search(s) and not s.endswith("?") for s in sentences):
        return [CONTRADICTION]
    return [ENTAILMENT] if sentences and _IMPLIES.match(sentences[0]) else []
