# RoMQA publishes no prompt for models that are not fine-tuned on it. This one is ours.
# The question comes first, so that its candidates share a prefix.
task: romqa_closed
tag: romqa
class: !function lm_eval_reasoning.tasks.romqa.ClosedRomqa
output_type: multiple_choice
doc_to_text: "Question: {{question}}\n{% if evidence is defined %}Evidence: {{evidence}}\n{% endif %}Is {{candidate}} one of the answers to the question, yes or no?\nAnswer:"
doc_to_target: target
metadata:
  version: 1
