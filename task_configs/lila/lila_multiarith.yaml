include: lila_iid.yaml
task: lila_multiarith
dataset_name: multiarith
