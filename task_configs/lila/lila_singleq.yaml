include: lila_iid.yaml
task: lila_singleq
dataset_name: singleq
