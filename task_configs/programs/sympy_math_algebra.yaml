# Prompt and decoding: Llemma (Azerbayev et al., 2023, arXiv 2310.10631). The exemplars are ours.
task: sympy_math_algebra
class: !function lm_eval_reasoning.tasks.programs.SympyMath
dataset_name: algebra
output_type: generate_until
doc_to_text: "Problem:\n{{problem}}\n\n\
  You are an expert programmer. Solve the above mathematical problem by writing a Python program. \
  Express your answer as a numeric type or a SymPy object.\n```"
doc_to_target: answer
target_delimiter: "\n"
num_fewshot: 5
fewshot_config:
  sampler: first_n
  doc_to_target: "{{body}}\n```\n\
    The imports required for this program are\n```\n{{imports}}\n```\n\
    I hope my solution is correct."
generation_kwargs:
  until: ["I hope my solution is correct.", "\nProblem:"]
  max_gen_toks: 1024
metadata:
  version: 3
