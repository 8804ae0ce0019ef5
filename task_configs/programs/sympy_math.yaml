# Every metric is averaged over the documents of all subjects.
group: sympy_math
task:
  - sympy_math_algebra
  - sympy_math_counting_and_prob
  - sympy_math_geometry
  - sympy_math_intermediate_algebra
  - sympy_math_num_theory
  - sympy_math_prealgebra
  - sympy_math_precalc
metadata:
  version: 3
