# Ensembles of BERT (Senn et al.): 7 models x 3 heads x 12 themes x 10 seeds, 2,520 trials.
# As published: fine-tuned, 80/20, the last epoch. --set training.finetune=false freezes the encoders.
name: bert-ensembles
corpora:
  daic-woz: {format: daic-woz, path: ../data/daic-woz, themes: all}
backbones: [bert, roberta, distilbert, ens1, ens2, ens3, ens4]
heads: [b, ba, bla]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
folds: 1
protocol: paper
precision: fp32
