# Small enough for a CPU. The two copies of SmolLM2 share their weights, and Flan-T5 reads plain text.
rounds: 3
agents:
  - name: smol
    count: 2
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    model_args: {dtype: float32}
    system: Give short and precise answers.
  - name: flan
    model: google/flan-t5-base
