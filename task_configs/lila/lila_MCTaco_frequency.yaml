include: lila_iid.yaml
task: lila_MCTaco_frequency
dataset_name: MCTaco_frequency_structured
