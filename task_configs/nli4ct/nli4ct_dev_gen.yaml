include: nli4ct_dev.yaml
task: nli4ct_dev_gen
tag: nli4ct_gen
class: !function lm_eval_reasoning.tasks.nli4ct.Generative
output_type: generate_until
generation_kwargs:
  until: ["\nPrimary trial evidence:"]
  max_gen_toks: 256
