include: llemma_ppl_algebra.yaml
task: llemma_ppl_num_theory
dataset_name: num_theory
