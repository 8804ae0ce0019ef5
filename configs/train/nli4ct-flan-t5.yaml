# Flan-T5 with LoRA on NLI4CT, with the settings of github.com/OvrK12/NLI4CT_2024.
pretrained: google/flan-t5-base
task: nli4ct_dev
lora: {rank: 8, alpha: 32, dropout: 0.1}
learning_rate: 5.0e-5
schedule: linear
max_grad_norm: 1.0
batch_size: 16
epochs: 5
max_length: 512
max_target_length: 8
seed: 42
