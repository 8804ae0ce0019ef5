# Prompt and decoding: Llemma (Azerbayev et al., 2023, arXiv 2310.10631).
task: llemma_gsm8k
class: !function lm_eval_reasoning.tasks.llemma.Gsm8k
output_type: generate_until
doc_to_text: "Q: {{question}}\nA:"
doc_to_target: answer
target_delimiter: " "
num_fewshot: 8
fewshot_config:
  sampler: first_n
  doc_to_target: "{{worked}}"
generation_kwargs:
  until: ["\n\n"]
  max_gen_toks: 1024
metadata:
  version: 3
