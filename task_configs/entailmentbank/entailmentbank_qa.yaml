# Prompt and decoding: the Flan-T5 reader of BehnamGhader, Miret and Reddy (2023), arXiv 2212.09146.
task: entailmentbank_qa
tag: entailmentbank
class: !function lm_eval_reasoning.tasks.entailmentbank.QuestionAnswering
dataset_name: task2
output_type: generate_until
doc_to_text: "Answer the following question.\n{{evidence}} {{question}}"
doc_to_target: "{{answer[0]}}"
generation_kwargs:
  until: []
  max_gen_toks: 49
metadata:
  version: 1
