include: lila_iid.yaml
task: lila_draw_structured
dataset_name: draw_structured
