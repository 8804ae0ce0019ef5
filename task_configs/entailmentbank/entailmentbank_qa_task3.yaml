include: entailmentbank_qa.yaml
task: entailmentbank_qa_task3
dataset_name: task3
