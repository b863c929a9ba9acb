# DEPOOL's grid with five seeds, every speaker tested, and the epoch picked on validation: 1,800 trials.
# Name your corpora with --set corpora.e-daic.path=... --set corpora.modma.path=...
name: full
corpora:
  e-daic: {format: e-daic, path: ../data/e-daic}
  modma: {format: modma, path: ../data/modma}
backbones: [wavlm-base-plus, wavlm-large, hubert-large, wav2vec2-robust, data2vec-audio-large, xls-r-1b]
heads: [mean, statistical, self-attention, transformer, bigru-attention, netvlad]
seeds: [0, 1, 2, 3, 4]
folds: 5
protocol: validation
precision: auto
training: {standardize: false}   # as published
