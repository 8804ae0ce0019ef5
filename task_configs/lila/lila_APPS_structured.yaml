include: lila_iid.yaml
task: lila_APPS_structured
dataset_name: APPS_structured
