# BehnamGhader, Miret and Reddy (2023): five systems, on QA and on ranking, by the number of facts.
# Put the published checkpoints in checkpoints/. docs/retrieval-systems.md says where each is.
tasks:
  - entailmentbank_qa_task1
  - entailmentbank_qa
  - entailmentbank_qa_task3
  - strategyqa_qa
  - entailmentbank_lm_task1
  - entailmentbank_lm
  - entailmentbank_lm_task3
  - strategyqa_lm
sweep:
  model_args.k: [1, 3, 5, 10, 25]
gpus: 1
models:
  - name: kNN-LM
    model: knnlm
    model_args: {pretrained: ./checkpoints/wt103_checkpoint_best.pt}
    gen_kwargs: {max_gen_toks: 100}
  - name: REALM
    model: realm
  - name: DPR+FiD
    model: fid
    model_args: {pretrained: ./checkpoints/nq_reader_base, retriever: dpr}
  - name: Contriever+ATLAS
    model: atlas
    model_args: {pretrained: ./checkpoints/atlas_nq_base}
    gen_kwargs: {max_gen_toks: 15}
  # The paper's Contriever is the one inside ATLAS. `retriever: contriever` needs no file.
  - name: Contriever+Flan-T5
    model: rag
    model_args: {pretrained: google/flan-t5-base, retriever: ./checkpoints/atlas_nq_base}
