# Zhong et al. (2022): the supervised baselines, with and without retrieved evidence, and with gold
# evidence. Each is BART-large, trained with five seeds for up to a million steps.
seeds: [1, 2, 3, 4, 5]
gpus: 1
models:
  - name: seq2seq
    train: romqa-seq2seq
    tasks: [romqa_open]
    sweep:
      train.metadata.with_evidence: [false, true]
  - name: binary
    train: romqa-binary
    tasks: [romqa_closed]
    sweep:
      train.metadata.with_evidence: [false, true]
  - name: binary-gold
    train: romqa-binary-gold
    tasks: [romqa_gold]
