include: sympy_math_algebra.yaml
task: sympy_math_precalc
dataset_name: precalc
