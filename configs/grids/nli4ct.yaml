# NLI4CT 2024, with the systems of github.com/OvrK12/NLI4CT_2024. GPT-3.5 needs OPENAI_API_KEY, and
# the debate needs Ollama with the panel's three models.
tasks: [nli4ct_dev, nli4ct_test]
models:
  - name: TF-IDF
    model: tfidf
    gpus: 0
  - name: Flan-T5-base
    model: hf-fast
    model_args: {pretrained: google/flan-t5-base}
    gpus: 1
  - name: Flan-T5-base+LoRA
    train: nli4ct-flan-t5
    gpus: 1
  - name: GPT-3.5
    model: openai-chat-completions
    model_args: {model: gpt-3.5-turbo, num_concurrent: 8}
    apply_chat_template: true
    tasks: [nli4ct_dev_gen, nli4ct_test_gen]
  - name: debate
    model: debate
    model_args: {panel: ollama_panel}
    tasks: [nli4ct_dev_gen, nli4ct_test_gen]
    gpus: 0
