# Frozen text encoders on generated sentences. No figure from it is a clinical result.
name: text-demo
corpora:
  synthetic: {format: synthetic, speakers: 50, effect: 2.5}
backbones: [distilbert, roberta, ens3]
heads: [b, ba]
seeds: [0, 1, 2]
training: {finetune: false}
