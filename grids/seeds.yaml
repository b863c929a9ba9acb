# DEPOOL's Table III: its steadiest and least steady cells, over three seeds.
name: seeds
corpora:
  e-daic: {format: e-daic, path: ../data/e-daic}
  modma: {format: modma, path: ../data/modma}
backbones: [wavlm-base-plus, wav2vec2-robust]
heads: [bigru-attention, transformer]
seeds: [0, 1, 2]
folds: 1
protocol: paper
precision: fp32
training: {standardize: false}   # as published
