include: lila_iid.yaml
task: lila_simuleq
dataset_name: simuleq
