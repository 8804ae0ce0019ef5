include: llemma_math_algebra.yaml
task: llemma_math_precalc
dataset_name: precalc
