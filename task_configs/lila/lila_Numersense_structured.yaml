include: lila_iid.yaml
task: lila_Numersense_structured
dataset_name: Numersense_structured
