include: entailmentbank_lm.yaml
task: entailmentbank_lm_task3
dataset_name: task3
