include: entailmentbank_lm.yaml
task: entailmentbank_lm_task1
dataset_name: task1
