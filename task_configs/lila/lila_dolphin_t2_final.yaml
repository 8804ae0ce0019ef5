include: lila_iid.yaml
task: lila_dolphin_t2_final
dataset_name: dolphin_t2_final
