include: dynamicqa_temporal.yaml
task: dynamicqa_static
dataset_name: static
