# A debate beside self-consistency, at nine calls a question each, with one model and one temperature.
# lm-eval-reasoning batch configs/debate/versus_voting.yaml --output_path results
tasks: [nli4ct_dev_gen]
apply_chat_template: true
model_args: {pretrained: HuggingFaceTB/SmolLM2-135M-Instruct, dtype: float32}
gen_kwargs: {max_gen_toks: 64}
models:
  - name: debate-3x3
    model: debate
    model_args: {agents: 3, rounds: 3}
  - name: self-consistency-9
    model: hf-fast
    metadata: {majority_voting: 9}
