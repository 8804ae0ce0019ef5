# Prompt: the Flan-T5 reader of BehnamGhader, Miret and Reddy (2023), arXiv 2212.09146.
task: strategyqa_qa
tag: strategyqa
class: !function lm_eval_reasoning.tasks.strategyqa.QuestionAnswering
output_type: multiple_choice
doc_to_text: "Answer the following question.\n{{evidence}} {{question}}"
doc_to_target: "{{answer[0]}}"
metadata:
  version: 1
