# The five chain-of-thought benchmarks of Llemma's paper.
group: llemma
task:
  - llemma_math
  - llemma_gsm8k
  - ocw_courses
  - llemma_mmlu_stem
  - math_sat_cot
metadata:
  version: 3
