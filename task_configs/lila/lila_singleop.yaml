include: lila_iid.yaml
task: lila_singleop
dataset_name: singleop
