# Prompt: that of github.com/OvrK12/NLI4CT_2024, for Flan-T5, API models and debate alike.
task: nli4ct_dev
tag: nli4ct
class: !function lm_eval_reasoning.tasks.nli4ct.Ranking
output_type: multiple_choice
doc_to_text: "{{evidence}} \n Question: Does this imply that {{statement}}? Entailment or Contradiction?"
doc_to_target: target
options:
  split: dev
metadata:
  version: 1
