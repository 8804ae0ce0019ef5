include: lila_iid.yaml
task: lila_mbpp_structured
dataset_name: mbpp_structured
