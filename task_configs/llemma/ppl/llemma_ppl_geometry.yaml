include: llemma_ppl_algebra.yaml
task: llemma_ppl_geometry
dataset_name: geometry
