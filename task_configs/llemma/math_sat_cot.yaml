include: mmlu_stem/llemma_mmlu_stem_abstract_algebra.yaml
task: math_sat_cot
dataset_name: sat
