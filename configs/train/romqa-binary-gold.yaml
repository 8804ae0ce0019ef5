# RoMQA's gold baseline, binary_gold_sent_nl, with the settings of github.com/facebookresearch/romqa.
pretrained: facebook/bart-large
kind: classifier
task: romqa_gold
metadata: {baseline_inputs: true}
learning_rate: 1.0e-6
schedule: constant
max_grad_norm: 10
batch_size: 1
examples_per_question: 30
max_steps: 1000000
max_length: 256
precision: float16
seed: 1
validate_every: 10000
save_every: 2000
log_every: 100
dev_limit: 0.3
