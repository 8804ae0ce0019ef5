# RoMQA publishes no prompt for models that are not fine-tuned on it. This one is ours.
task: romqa_open
tag: romqa
class: !function lm_eval_reasoning.tasks.romqa.OpenRomqa
output_type: generate_until
doc_to_text: "{% if evidence is defined %}Evidence: {{evidence}}\n{% endif %}List every answer to the question, separated by semicolons.\nQuestion: {{question}}\nAnswers:"
doc_to_target: target
generation_kwargs:
  until: ["\nEvidence:", "\nQuestion:"]
  max_gen_toks: 256
metadata:
  version: 3
