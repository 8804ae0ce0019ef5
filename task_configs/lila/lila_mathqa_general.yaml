include: lila_iid.yaml
task: lila_mathqa_general
dataset_name: mathqa_general
