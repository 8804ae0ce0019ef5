include: llemma_math_algebra.yaml
task: llemma_math_num_theory
dataset_name: num_theory
