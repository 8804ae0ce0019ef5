include: lila_iid.yaml
task: lila_GSM8k_structured
dataset_name: GSM8k_structured
