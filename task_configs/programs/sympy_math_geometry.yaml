include: sympy_math_algebra.yaml
task: sympy_math_geometry
dataset_name: geometry
