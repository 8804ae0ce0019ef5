include: llemma_math_algebra.yaml
task: llemma_math_geometry
dataset_name: geometry
