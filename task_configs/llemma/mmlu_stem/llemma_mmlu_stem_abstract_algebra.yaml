# Prompt and decoding: Llemma (Azerbayev et al., 2023, arXiv 2310.10631), after Minerva.
task: llemma_mmlu_stem_abstract_algebra
class: !function lm_eval_reasoning.tasks.llemma.MultipleChoice
dataset_name: abstract_algebra
output_type: generate_until
doc_to_text: "Problem:\n{{question}}\nWhat of the following is the right choice? Explain your answer.\n{{options}}\nSolution:"
doc_to_target: answer
target_delimiter: "\n"
num_fewshot: 4
fewshot_config:
  sampler: first_n
  doc_to_target: "{{worked}}"
generation_kwargs:
  until: ["I hope it is correct.", "\nProblem:"]
  max_gen_toks: 1024
metadata:
  version: 3
