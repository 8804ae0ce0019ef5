# Each family's main task that needs nothing but a model.
group: reasoning_suite
task:
  - entailmentbank_qa
  - strategyqa_qa
  - dynamicqa_temporal
  - nli4ct_dev
  - llemma_math_500
metadata:
  version: 3
