include: entailmentbank_mask.yaml
task: entailmentbank_mask_task3
dataset_name: task3
