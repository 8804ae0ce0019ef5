include: lila_iid.yaml
task: lila_asdiv
dataset_name: asdiv
