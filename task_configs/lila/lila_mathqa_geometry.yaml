include: lila_iid.yaml
task: lila_mathqa_geometry
dataset_name: mathqa_geometry
