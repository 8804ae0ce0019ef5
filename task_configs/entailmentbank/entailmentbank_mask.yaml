# Prediction as in BehnamGhader, Miret and Reddy (2023), arXiv 2212.09146. `form` follows the model:
# a T5 gets the paper's sentinel, a causal model the words before the blank, and a chat model an
# instruction, which is ours.
task: entailmentbank_mask
tag: entailmentbank
class: !function lm_eval_reasoning.tasks.entailmentbank.Prediction
dataset_name: task2
output_type: generate_until
doc_to_text: "\
  {% if form == 'sentinel' %}{{evidence}} {{before}}<extra_id_0>{{after}}\
  {% elif form == 'prefix' %}{{evidence}}{{(' ' + before).rstrip()}}\
  {% else %}Fill in the blank. Reply with only the missing words.\n\
  {{evidence}}\n{{before}}_____{{after}}{% endif %}"
doc_to_target: "{{target[0]}}"
generation_kwargs:
  until: []
  max_gen_toks: 10
metadata:
  version: 2
