# Severity, a linear probe per layer, eGeMAPS and transfer, on open speech: 49 adults from
# speechocean762 (Zhang et al., Interspeech 2021). Age stands in for a severity score, so nothing
# here is a clinical result. It needs the `egemaps` extra, and a manifest with the columns speaker,
# audio and age:
#   depool-ray grid grids/stand-in.yaml --set corpora.odd.path=... --set corpora.even.path=...
name: stand-in
task: severity

corpora:                        # every other speaker, in order of id
  odd:
    format: manifest
    path: manifest.csv
    columns: {label: age}
    speakers: [
      "0036", "0482", "0575", "0739", "0960", "1027", "1033", "1260", "1336", "1372", "2022",
      "2059", "2089", "2168", "2208", "2242", "2251", "2380", "2427", "2450", "2799", "8002",
      "9624", "9634", "9649"
    ]
  even:
    format: manifest
    path: manifest.csv
    columns: {label: age}
    speakers: [
      "0135", "0560", "0594", "0813", "1012", "1029", "1064", "1309", "1362", "1407", "2036",
      "2061", "2129", "2170", "2236", "2244", "2282", "2402", "2430", "2621", "3023", "9619",
      "9628", "9639"
    ]

backbones: [facebook/wav2vec2-base-960h, egemaps]
heads: [linear]
precision: fp32
training: {layers: each}
transfer: [{train: odd, test: even}, {train: even, test: odd}]
