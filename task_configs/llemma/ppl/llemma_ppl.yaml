# The perplexity is per byte of the solutions of all subjects together.
group: llemma_ppl
task:
  - llemma_ppl_algebra
  - llemma_ppl_counting_and_prob
  - llemma_ppl_geometry
  - llemma_ppl_intermediate_algebra
  - llemma_ppl_num_theory
  - llemma_ppl_prealgebra
  - llemma_ppl_precalc
metadata:
  version: 1
