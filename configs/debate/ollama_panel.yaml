# The three agents of github.com/OvrK12/NLI4CT_2024, for nli4ct_dev_gen and nli4ct_test_gen.
# First: ollama pull orca2:13b && ollama pull wizard-math:13b && ollama pull medllama2
rounds: 3
system: >-
  Give short and precise answers. You will get up to two pieces of evidence and a statement. Your job is to decide if
  the statement makes logical sense, given the pieces of evidence.
agents:
  - {name: orca, model: "orca2:13b", base_url: "http://localhost:11434/v1"}
  - {name: wizard-math, model: "wizard-math:13b", base_url: "http://localhost:11434/v1"}
  - {name: medllama, model: medllama2, base_url: "http://localhost:11434/v1"}
