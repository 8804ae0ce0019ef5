include: lila_iid.yaml
task: lila_mathqa_probability
dataset_name: mathqa_probability
