include: lila_iid.yaml
task: lila_amps_counting_and_stats
dataset_name: amps_counting_and_stats
