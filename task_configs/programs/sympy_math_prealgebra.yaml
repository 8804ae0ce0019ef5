include: sympy_math_algebra.yaml
task: sympy_math_prealgebra
dataset_name: prealgebra
