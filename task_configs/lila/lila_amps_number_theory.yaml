include: lila_iid.yaml
task: lila_amps_number_theory
dataset_name: amps_number_theory
