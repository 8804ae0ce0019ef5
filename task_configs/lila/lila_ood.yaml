include: lila_iid.yaml
task: lila_ood
dataset_name: ood
