include: entailmentbank_qa.yaml
task: entailmentbank_qa_task1
dataset_name: task1
