include: llemma_ppl_algebra.yaml
task: llemma_ppl_precalc
dataset_name: precalc
