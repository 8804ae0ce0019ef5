# For models that supply no log-probabilities.
include: strategyqa_qa.yaml
task: strategyqa_qa_gen
output_type: generate_until
generation_kwargs:
  until: []
  max_gen_toks: 49
