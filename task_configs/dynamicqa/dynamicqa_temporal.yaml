# Prompts, odd grammar included, and decoding: Marjanović, Yu et al. (2024), arXiv 2407.17023.
task: dynamicqa_temporal
tag: dynamicqa
class: !function lm_eval_reasoning.tasks.dynamicqa.DynamicQA
dataset_name: temporal
output_type: generate_until
num_fewshot: 0
# The instruction is the system message or the start of the user's, as `chat_layout` says.
description: "\
  {% if chat_layout == 'user_only' %}\
  {% elif context is none %}\
  You'll be given a question about the article and answer it with a one word. \
  Answer the [Question]. \
  {% else %}\
  You'll be given a question and a context about the article and answer it with a one word. \
  Answer the [Question].\
  {% endif %}"
doc_to_text: "\
  {% if chat_layout == 'system_user' %}\
  {% elif context is none %}\
  You'll be given a question about the article and answer it with a one word. \
  Answer the [Question]. \
  {% else %}\
  You'll be given a question and a context about the article and answer it with a one word. \
  Answer the [Question]. \
  {% endif %}\
  {% if context is none %}This article is about {{subj}}.{% else %}[Context]: {{evidence}}{% endif %} \
  [Question]: {{question}} [Answer]:"
doc_to_target: obj
generation_kwargs:
  until: []
  max_gen_toks: 20
metadata:
  version: 1
