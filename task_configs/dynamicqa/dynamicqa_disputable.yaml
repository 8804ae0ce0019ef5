include: dynamicqa_temporal.yaml
task: dynamicqa_disputable
dataset_name: disputable
