include: nli4ct_dev.yaml
task: nli4ct_test
options:
  split: test
