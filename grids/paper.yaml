# DEPOOL's 72 cells as its tables were made: one seed, one split, the epoch picked on test speakers.
name: paper
corpora:
  e-daic: {format: e-daic, path: ../data/e-daic}
  modma: {format: modma, path: ../data/modma}
backbones: [wavlm-base-plus, wavlm-large, hubert-large, wav2vec2-robust, data2vec-audio-large, xls-r-1b]
heads: [mean, statistical, self-attention, transformer, bigru-attention, netvlad]
seeds: [0]
folds: 1
protocol: paper
precision: fp32
training: {standardize: false}   # as published
