# Prompt and decoding: Llemma (Azerbayev et al., 2023, arXiv 2310.10631),
# after Draft, Sketch, and Prove.
task: minif2f_isabelle
class: !function lm_eval_reasoning.tasks.minif2f.Minif2f
output_type: generate_until
doc_to_text: "Informal:\n(*### Problem\n\n{{informal_statement}}\n\n\
  ### Solution\n\n{{informal_proof}} *)\n\nFormal:\n{{formal_statement}}"
doc_to_target: formal_statement
target_delimiter: ""
fewshot_delimiter: "\n\n\n\n"
# Number theory has seven exemplars, and everything else six.
num_fewshot: 7
fewshot_config:
  sampler: first_n
  doc_to_text: "{{query}}"
  doc_to_target: "{{proof}}"
generation_kwargs:
  until: ["\n\n\n"]
  max_gen_toks: 1024
metadata:
  version: 3
