include: entailmentbank_mask.yaml
task: entailmentbank_mask_task1
dataset_name: task1
