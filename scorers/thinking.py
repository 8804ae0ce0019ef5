"""The part of a reasoning model's reply that it means as its answer."""


def after_thinking(reply: str) -> str:
    """Drafts inside `<think>` do not count, even where the reply is cut off among them.

    A chat template may have written the opening tag.
    """
    return reply.rpartition("</think>")[2].partition("<think>")[0]
