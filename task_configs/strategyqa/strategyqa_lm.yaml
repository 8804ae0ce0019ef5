include: ../entailmentbank/entailmentbank_lm.yaml
task: strategyqa_lm
tag: strategyqa
class: !function lm_eval_reasoning.tasks.strategyqa.Ranking
dataset_name: null
