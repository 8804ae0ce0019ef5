# Prompt and decoding: Llemma (Azerbayev et al., 2023, arXiv 2310.10631), after PAL.
task: python_gsm8k
class: !function lm_eval_reasoning.tasks.programs.PythonGsm8k
output_type: generate_until
doc_to_text: "Q: {{question}}\n\n# solution in Python:"
doc_to_target: answer
target_delimiter: "\n\n\n"
fewshot_delimiter: "\n\n\n\n\n\n"
num_fewshot: 8
fewshot_config:
  sampler: first_n
  doc_to_target: "{{program}}"
generation_kwargs:
  until: ["\nQ:"]
  max_gen_toks: 1024
metadata:
  version: 3
