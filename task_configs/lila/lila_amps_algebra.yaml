include: lila_iid.yaml
task: lila_amps_algebra
dataset_name: amps_algebra
