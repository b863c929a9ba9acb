# Check it with `depool-ray check grid.yaml`, and run it with `depool-ray grid grid.yaml`.
name: my-study                  # results go to runs/my-study

corpora:
  my-corpus:
    format: manifest
    # A row per recording or turn, in order. `label` is 1 for depressed and 0 for not, and `audio`
    # is a path from the manifest's folder. `start` and `end`, in seconds, may stay empty. Other
    # columns, such as gender and age, give baselines and results per group.
    path: manifest.csv          # from this file's folder; point it at your own, if you have one
    # columns: {speaker: ID, label: PHQ8}   # if your columns have other names
    # threshold: 10                         # if the label is a score
    # positive: MDD                         # if the label is a word

# `depool-ray list` shows every name. A backbone may also be a hub id or a folder.
backbones: [facebook/wav2vec2-base-960h, mfcc]
# Add your own as ./mine.py:MaxPool.
heads: [mean, statistical, self-attention, transformer, bigru-attention, netvlad]

seeds: [0, 1, 2]
folds: 5                        # five rotations test each speaker once
protocol: validation            # `paper` picks the epoch on test speakers, as DEPOOL's tables did

# training: {epochs: 40, select: f1, standardize: false}
# conditions:                   # named overrides of `training`, as one more axis
#   as-published: {}
#   standardized: {standardize: true}
# permutations: 20              # reruns on shuffled labels: what chance alone gives
