include: romqa_closed.yaml
task: romqa_gold
class: !function lm_eval_reasoning.tasks.romqa.GoldRomqa
