# Prompt and decoding: Llemma (Azerbayev et al., 2023, arXiv 2310.10631).
task: lila_iid
# A tag, not a group: iid and ood hold the rows of the other configs again.
tag: lila
class: !function lm_eval_reasoning.tasks.lila.Lila
dataset_name: iid
output_type: generate_until
doc_to_text: "Question: {{input}}\n\nProgram:\n```python\n"
doc_to_target: output_answer
target_delimiter: ""
num_fewshot: 5
fewshot_config:
  doc_to_target: "{{output_program}}\n```"
generation_kwargs:
  # A bare fence would stop a chat model where its program begins.
  until: ["```\n\n", "\nQuestion:"]
  max_gen_toks: 1024
metadata:
  version: 3
