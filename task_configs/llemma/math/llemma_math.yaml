# Every metric is averaged over the documents of all subjects.
group: llemma_math
task:
  - llemma_math_algebra
  - llemma_math_counting_and_prob
  - llemma_math_geometry
  - llemma_math_intermediate_algebra
  - llemma_math_num_theory
  - llemma_math_prealgebra
  - llemma_math_precalc
metadata:
  version: 3
