"""Time a debate of 3 agents and 3 rounds beside the same calls made one at a time.

    python benchmarks/debate.py [--task llemma_gsm8k] [--questions 8] [--tokens 40] [--every 1]

Both sides run in one process, on the same prompts with the same seeds. Loading is not counted.
For a shorter run, `--every 7` makes only every seventh call alone, and scales that time up.
"""

import argparse
import time
from unittest.mock import patch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def timed_debate(flags):
    """Its seconds, and each call with its reply."""
    from lm_eval import evaluator

    from lm_eval_reasoning.models.debate import Debate
    from lm_eval_reasoning.plugin.launch import task_manager

    debate = Debate(pretrained=MODEL, dtype="float32", device="cpu", agents=3, rounds=3)
    engine, replies, seconds = debate.engine, {}, []
    stream, generate = engine.stream, debate.generate_until

    def recorded(*arguments, **settings):
        for draw, sample in stream(*arguments, **settings):
            replies[draw] = sample.text
            yield draw, sample

    def timed(requests):
        began = time.perf_counter()
        texts = generate(requests)
        seconds.append(time.perf_counter() - began)
        return texts

    with patch.object(engine, "stream", recorded), patch.object(debate, "generate_until", timed):
        evaluator.simple_evaluate(
            debate,
            tasks=[flags.task],
            task_manager=task_manager([flags.task]),
            num_fewshot=0,
            limit=flags.questions,
            gen_kwargs={"max_gen_toks": flags.tokens},
        )
    return sum(seconds), replies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="llemma_gsm8k")
    parser.add_argument("--questions", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=40)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--alone-on", default="hf-fast", help="the back end of the single calls")
    flags = parser.parse_args()

    from lm_eval_reasoning.models.backends import load_engine

    batched, replies = timed_debate(flags)
    arguments = {"pretrained": MODEL, "dtype": "float32", "device": "cpu"}
    engine = load_engine(flags.alone_on, None, arguments)
    read = sum(engine.count_tokens(draw.job.prompt) for draw in replies)
    written = sum(map(engine.count_tokens, replies.values()))
    print(f"{len(replies)} calls, which read {read} tokens and write {written}")
    print(f"debate         {batched:6.1f} s", flush=True)
    chosen = list(replies)[flags.every // 2 :: flags.every]
    began = time.perf_counter()
    same = sum(engine.sample([draw], progress=False)[0].text == replies[draw] for draw in chosen)
    seconds = (time.perf_counter() - began) * len(replies) / len(chosen)
    print(f"one at a time  {seconds:6.1f} s  on {flags.alone_on}, from {len(chosen)} calls")
    print(f"{seconds / batched:.2f}x, and {same} of {len(chosen)} replies are the same")


if __name__ == "__main__":
    main()
