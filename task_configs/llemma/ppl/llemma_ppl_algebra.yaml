# Context and continuation: Llemma (Azerbayev et al., 2023, arXiv 2310.10631).
task: llemma_ppl_algebra
class: !function lm_eval_reasoning.tasks.llemma_ppl.Perplexity
dataset_name: algebra
output_type: loglikelihood
doc_to_text: "Problem: {{problem}}\nAnswer:"
doc_to_target: " {{solution}} The answer is \\boxed{{ '{' ~ answer ~ '}' }}.```"
target_delimiter: ""
metadata:
  version: 1
