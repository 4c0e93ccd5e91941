# hgb compare baselines/compare-link-prediction.yaml --out runs/link-prediction
models: [simple_hgn, gat, gcn, rgcn, hgt, han, magnn, sage, lightgcn, ease]
datasets: [LastFM]
presets: true
