# A few minutes on a laptop. The voices are generated, so no figure from it is a clinical result.
name: demo
corpora:
  synthetic: {format: synthetic, speakers: 30, seconds: 7, effect: 2.5}
backbones: [facebook/wav2vec2-base-960h, mfcc]
heads: [mean, statistical, self-attention, transformer, bigru-attention, netvlad]
seeds: [0, 1, 2]
