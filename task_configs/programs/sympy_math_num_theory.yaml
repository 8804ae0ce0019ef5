include: sympy_math_algebra.yaml
task: sympy_math_num_theory
dataset_name: num_theory
