# HGB's settings for Simple-HGN on amazon.
features: none
batch_size: 1024
loss: bce
min_epochs: 0
test_reverses: keep
