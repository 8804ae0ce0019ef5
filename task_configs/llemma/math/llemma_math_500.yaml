include: llemma_math_algebra.yaml
task: llemma_math_500
dataset_name: math500
