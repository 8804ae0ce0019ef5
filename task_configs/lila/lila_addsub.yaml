include: lila_iid.yaml
task: lila_addsub
dataset_name: addsub
