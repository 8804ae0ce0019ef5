# Marjanović et al. (2024): accuracy, semantic entropy and Coherent Persuasion of three chat models
# on static, temporal and disputable facts. Llama 2 is gated, so it needs HF_TOKEN.
tasks: [dynamicqa]
model: hf-fast
apply_chat_template: true
seeds: [10]
gpus: 1
models:
  - name: Llama-2
    model_args: {pretrained: meta-llama/Llama-2-7b-chat-hf}
  - name: Mistral
    model_args: {pretrained: mistralai/Mistral-7B-Instruct-v0.1}
  - name: Qwen2
    model_args: {pretrained: Qwen/Qwen2-7B-Instruct}
    metadata: {chat_layout: system_user}
