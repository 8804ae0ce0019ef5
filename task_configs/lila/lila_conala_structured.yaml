include: lila_iid.yaml
task: lila_conala_structured
dataset_name: conala_structured
