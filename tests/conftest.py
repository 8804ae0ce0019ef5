import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Or `datasets` reports each use of its JSON loader to an outside host.
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and reference values that lies beside the checkout."""
    if not SHARED.is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"CI must have the reference data at {SHARED}")
        pytest.skip("needs the reference data in ../shared")
    return SHARED


@pytest.fixture
def shared_data(shared, monkeypatch):
    """Makes tasks read the public files from the shared folder."""
    monkeypatch.setenv("LM_EVAL_REASONING_DATA", str(shared / "data"))
    return shared / "data"


@pytest.fixture(scope="session")
def flan():
    """Stock `hf` with Flan-T5-small, loaded once for all tests."""
    from lm_eval.models.huggingface import HFLM

    return HFLM("google/flan-t5-small", device="cpu", batch_size=8)


@pytest.fixture(scope="session")
def smol():
    """Stock `hf` with a small chat model, loaded once for all tests."""
    from lm_eval.models.huggingface import HFLM

    return HFLM("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu", dtype="float32", batch_size=8)


@pytest.fixture(scope="session")
def evaluate():
    """`simple_evaluate`, without indexing the built-in tasks or describing the machine."""
    from lm_eval import evaluator

    from lm_eval_reasoning.plugin.launch import task_manager

    def run(model, tasks, metadata=None, include_path=None, **settings):
        tasks = [tasks] if isinstance(tasks, str) else tasks
        manager = task_manager(tasks, metadata, include_path)
        names = [name for pattern in tasks for name in manager.match_tasks([pattern])]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(evaluator, "add_env_info", lambda results: None)
            return evaluator.simple_evaluate(model, tasks=names, task_manager=manager, **settings)

    return run


@pytest.fixture(scope="session")
def scripted():
    """Makes a harness model that answers with `reply(prompt)` and keeps the requests it saw."""
    from lm_eval.api.model import LM

    class Scripted(LM):
        def __init__(self, reply=None, logprob=None):
            super().__init__()
            self.reply, self.logprob, self.seen = reply, logprob, []

        def generate_until(self, requests):
            self.seen += [request.args for request in requests]
            return [self.reply(request.args[0]) for request in requests]

        def loglikelihood(self, requests):
            self.seen += [request.args for request in requests]
            return [(self.logprob(*request.args), False) for request in requests]

        def loglikelihood_rolling(self, requests):
            raise NotImplementedError

    return Scripted


SIZES = {
    "vocab_size": 259,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 2048,
    "initializer_range": 0.3,
    "moe_intermediate_size": 16,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "sliding_window": None,
}
SEQ2SEQ_SIZES = {
    "t5": {"d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4},
    "bart": {
        f"{side}_{size}": value
        for side in ("encoder", "decoder")
        for size, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 32}.items()
    }
    | {"init_std": 0.5, "forced_eos_token_id": None},
}


def byte_tokenizer():
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    vocabulary = ["<pad>", "</s>", "<s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: n for n, token in enumerate(vocabulary)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>", bos_token="<s>"
    )


@pytest.fixture(scope="session")
def tiny_model():
    """Makes a seeded random model over bytes, and its tokenizer."""
    import torch
    import transformers

    def make(model_type="llama", seed=0, **changes):
        tokens = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}
        if model_type in SEQ2SEQ_SIZES:
            kind = transformers.AutoModelForSeq2SeqLM
            sizes = {"vocab_size": 259, "d_model": 32, "decoder_start_token_id": 0}
            sizes |= SEQ2SEQ_SIZES[model_type]
        else:
            kind, sizes = transformers.AutoModelForCausalLM, dict(SIZES)
            if model_type in ("gpt2", "gpt_neox", "mamba"):
                del sizes["num_key_value_heads"], sizes["head_dim"]
        config = transformers.AutoConfig.for_model(model_type, **tokens | sizes | changes)
        torch.manual_seed(seed)
        model = kind.from_config(config).eval()
        if model_type == "t5":
            # Tied to the embeddings, a random T5 only repeats its last token.
            model.lm_head.weight = torch.nn.Parameter(torch.randn(259, 32) * 3)
            model.all_tied_weights_keys.pop("lm_head.weight", None)
        return model, byte_tokenizer()

    return make


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return probe.getsockname()[1]

    return find


@pytest.fixture(scope="session")
def real_server():
    """Runs `transformers serve` in a thread, since a new process would import torch again."""
    uvicorn = pytest.importorskip("uvicorn", reason="needs transformers[serving]")
    from transformers.cli.serve import Serve

    @contextmanager
    def serving(model, port):
        servers = []

        class Stoppable(uvicorn.Server):
            def __init__(self, config):
                super().__init__(config)
                servers.append(self)

        def stop():
            for server in servers:
                server.should_exit = True
            running.result()

        with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
            patch.setattr(uvicorn, "Server", Stoppable)
            running = pool.submit(
                Serve, model, device="cpu", dtype="float32", host="127.0.0.1", port=port
            )
            try:
                while not (servers and servers[0].started):
                    assert not running.done(), running.exception()
                    time.sleep(0.05)
                yield stop
            finally:
                stop()

    return serving
