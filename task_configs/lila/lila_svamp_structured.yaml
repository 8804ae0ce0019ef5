include: lila_iid.yaml
task: lila_svamp_structured
dataset_name: svamp_structured
