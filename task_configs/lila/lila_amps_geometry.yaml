include: lila_iid.yaml
task: lila_amps_geometry
dataset_name: amps_geometry
