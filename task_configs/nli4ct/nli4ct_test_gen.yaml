include: nli4ct_dev_gen.yaml
task: nli4ct_test_gen
options:
  split: test
