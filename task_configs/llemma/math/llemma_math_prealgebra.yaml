include: llemma_math_algebra.yaml
task: llemma_math_prealgebra
dataset_name: prealgebra
