# Prompt and decoding: Llemma (Azerbayev et al., 2023, arXiv 2310.10631), after ProofNet.
task: proofnet_informalize
tag: proofnet
class: !function lm_eval_reasoning.tasks.proofnet.Informalize
output_type: generate_until
doc_to_text: "Lean mathlib version:\n{{formal_statement}}\n\
  Translate the Lean mathlib version to a natural language version:"
doc_to_target: nl_statement
num_fewshot: 6
fewshot_config:
  sampler: first_n
  doc_to_target: "\"{{nl_statement}}\""
generation_kwargs:
  until: ["\n"]
  max_gen_toks: 1024
metadata:
  version: 3
