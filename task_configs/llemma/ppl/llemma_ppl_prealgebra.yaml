include: llemma_ppl_algebra.yaml
task: llemma_ppl_prealgebra
dataset_name: prealgebra
