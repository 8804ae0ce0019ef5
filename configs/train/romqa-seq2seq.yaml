# RoMQA's open baseline, seq2seq_dpr_nl, with the settings of github.com/facebookresearch/romqa.
# For its variants, add with_evidence: false or question_form: constraints to the metadata.
pretrained: facebook/bart-large
task: romqa_open
metadata: {baseline_inputs: true}
learning_rate: 5.0e-6
schedule: constant
max_grad_norm: 10
batch_size: 2
max_steps: 1000000
max_length: 1024
max_target_length: 128
precision: float16
seed: 1
validate_every: 2000
save_every: 2000
log_every: 100
dev_limit: 0.3
# With the token that starts it, the output fills BART's 1,024 positions.
gen_kwargs: {num_beams: 3, early_stopping: true, max_gen_toks: 1023}
