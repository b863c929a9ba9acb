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
    # audio: "wav/{speaker}*.wav"           # if the table has no audio column
    # turns: auto                           # if the recordings hold an interviewer too

# `depool-ray list` shows every name. A backbone may also be a hub id or a folder.
# The yardsticks take minutes on a laptop, and a larger model should earn its place against them.
backbones: [
  acoustic, timing,             # add tfidf if there are transcripts
  # facebook/wav2vec2-base-960h, wavlm-base-plus,   # uncomment for the larger grid
]
heads: [linear]                 # also svm, forest, networks, or your own as ./mine.py:MaxPool

precision: auto                 # networks run in half precision where the GPU or processor has it

# clips: {short: keep}          # larger backbones then use turns under 3 seconds too
# seeds: [0, 1, 2]              # for heads that are networks, such as mean and transformer,
# training: {epochs: 20}        # as are select, learning_rate and layers
# permutations: 20              # reruns on shuffled labels: what chance alone gives
