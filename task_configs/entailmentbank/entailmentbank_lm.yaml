# Target ranking as in BehnamGhader, Miret and Reddy (2023), arXiv 2212.09146: the model reads only
# the facts, and each option is scored as the whole sentence with that option filled in.
task: entailmentbank_lm
tag: entailmentbank
class: !function lm_eval_reasoning.tasks.entailmentbank.Ranking
dataset_name: task2
output_type: multiple_choice
doc_to_text: "{{evidence}}"
doc_to_target: "{{query | replace('[MASK]', target[0])}}"
metadata:
  version: 1
