include: ../entailmentbank/entailmentbank_mask.yaml
task: strategyqa_mask
tag: strategyqa
class: !function lm_eval_reasoning.tasks.strategyqa.Prediction
dataset_name: null
