include: lila_iid.yaml
task: lila_mathqa_other
dataset_name: mathqa_other
