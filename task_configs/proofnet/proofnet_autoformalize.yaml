# Prompt and decoding: Llemma (Azerbayev et al., 2023, arXiv 2310.10631), after ProofNet.
task: proofnet_autoformalize
tag: proofnet
class: !function lm_eval_reasoning.tasks.proofnet.Autoformalize
output_type: generate_until
doc_to_text: "Natural language version: \"{{nl_statement}}\"\n\
  Translate the natural language version to a Lean mathlib version:\n```\ntheorem"
doc_to_target: formal_statement
target_delimiter: ""
num_fewshot: 6
fewshot_config:
  doc_to_target: "{{formal_statement.removeprefix('theorem')}}```"
generation_kwargs:
  # A bare fence would stop a chat model where its statement begins.
  until: ["```\n\n", "\nNatural language version:"]
  max_gen_toks: 1024
metadata:
  version: 3
