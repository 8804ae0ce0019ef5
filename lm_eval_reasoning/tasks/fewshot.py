"""The `short` and `boolean` prompts of BehnamGhader, Miret and Reddy (2023), arXiv 2212.09146."""

MAX_GEN_TOKS = 49
# A causal model would go on to make up the next example.
STOPS = ["\nContext:", "\nQuestion:", "\n---"]


def _template(instruction: str, answer_prefix: str, answer_description: str) -> str:
    return (
        instruction + "\n---\n\n"
        "{% for shown in demonstrations %}"
        "Context:\n{{shown.context}}\nQuestion: {{shown.question}}"
        + answer_prefix
        + "{{shown.answer}}\n\n"
        "{% endfor %}"
        "---\n\nFollow the following format.\n\n"
        "Context:\n${sources that may contain relevant content}\n\n"
        "Question: ${the question to be answered}"
        + answer_prefix
        + answer_description
        + "\n\n---\n\nContext:\n{{evidence}}\nQuestion: {{question}}"
        + answer_prefix
    )


TEMPLATES = {
    "short": _template(
        "Please answer questions with very short answers.", "\nAnswer: ", "${a very short answer}"
    ),
    "boolean": _template(
        "Please answer questions with yes or no.", "\n\nAnswer: ", "${yes or no answer}"
    ),
}
