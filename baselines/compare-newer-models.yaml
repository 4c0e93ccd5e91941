# hgb compare baselines/compare-newer-models.yaml --out runs/newer-models
models: [rphgnn, pshgcn, hinormer, slotgat]
datasets: [DBLP, ACM, IMDB]
floors: false
presets: true
