include: lila_iid.yaml
task: lila_amps_linear_algebra
dataset_name: amps_linear_algebra
