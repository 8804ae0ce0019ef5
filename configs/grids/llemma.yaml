# Azerbayev et al. (2023): Llemma and Code Llama on five chain-of-thought benchmarks, greedy, and
# Llemma with the paper's votes, as in configs/majk.json. It needs the `vllm` extra.
tasks: [llemma_gsm8k, ocw_courses, llemma_mmlu_stem, math_sat_cot, llemma_math]
model: vllm-fast
model_args: {max_model_len: 4096}
gpus: 1
models:
  - name: CodeLlama-7B
    model_args: {pretrained: codellama/CodeLlama-7b-hf}
  - name: CodeLlama-34B
    model_args: {pretrained: codellama/CodeLlama-34b-hf, tensor_parallel_size: 2}
    gpus: 2
  - &small
    name: Llemma-7B
    model_args: {pretrained: EleutherAI/llemma_7b}
  - <<: *small
    name: Llemma-7B-voting
    metadata: &votes
      llemma_math: {majority_voting: 256, sampling_temperature: 0.6, top_p: 0.95}
      llemma_gsm8k: {majority_voting: 100, sampling_temperature: 0.6, top_p: 0.95}
      ocw_courses: {majority_voting: 100, sampling_temperature: 0.6, top_p: 0.95}
      llemma_mmlu_stem: {majority_voting: 16, sampling_temperature: 0.3, top_p: 0.95}
      math_sat_cot: {majority_voting: 16, sampling_temperature: 0.3, top_p: 0.95}
  - &large
    name: Llemma-34B
    model_args: {pretrained: EleutherAI/llemma_34b, tensor_parallel_size: 2}
    gpus: 2
  - <<: *large
    name: Llemma-34B-voting
    metadata: *votes
