# Why runs collapse: the backbones that did so least and most in DEPOOL, under nine recipes.
name: collapse
corpora:
  e-daic: {format: e-daic, path: ../data/e-daic}
  modma: {format: modma, path: ../data/modma}
backbones: [wavlm-base-plus, wav2vec2-robust]
heads: [mean, statistical, self-attention, transformer, bigru-attention, netvlad]
seeds: [0, 1, 2]
folds: 5
precision: fp32
training: {standardize: false}   # as published
conditions:
  as-published: {}
  balanced-selection: {select: balanced-accuracy}
  auc-selection: {select: auc}
  loss-selection: {select: loss}
  standardized: {standardize: true}
  standardized-balanced: {standardize: true, select: balanced-accuracy}
  uniform-layers: {layers: uniform}
  last-layer: {layers: -1}
  shuffled-clips: {shuffle_clips: true}
