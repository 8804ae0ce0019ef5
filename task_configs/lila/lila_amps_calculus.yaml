include: lila_iid.yaml
task: lila_amps_calculus
dataset_name: amps_calculus
