include: lila_iid.yaml
task: lila_mathqa_gain
dataset_name: mathqa_gain
