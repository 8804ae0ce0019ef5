include: lila_iid.yaml
task: lila_mathqa_physics
dataset_name: mathqa_physics
