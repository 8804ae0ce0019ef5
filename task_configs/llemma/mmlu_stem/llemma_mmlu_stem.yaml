# Every metric is averaged over the documents of all subjects.
group: llemma_mmlu_stem
task:
  - llemma_mmlu_stem_abstract_algebra
  - llemma_mmlu_stem_astronomy
  - llemma_mmlu_stem_college_biology
  - llemma_mmlu_stem_college_chemistry
  - llemma_mmlu_stem_college_computer_science
  - llemma_mmlu_stem_college_mathematics
  - llemma_mmlu_stem_college_physics
  - llemma_mmlu_stem_computer_security
  - llemma_mmlu_stem_conceptual_physics
  - llemma_mmlu_stem_electrical_engineering
  - llemma_mmlu_stem_elementary_mathematics
  - llemma_mmlu_stem_high_school_biology
  - llemma_mmlu_stem_high_school_chemistry
  - llemma_mmlu_stem_high_school_computer_science
  - llemma_mmlu_stem_high_school_mathematics
  - llemma_mmlu_stem_high_school_physics
  - llemma_mmlu_stem_high_school_statistics
  - llemma_mmlu_stem_machine_learning
metadata:
  version: 3
