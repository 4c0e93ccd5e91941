# For the reproduction page: what is known of each cell that is far from its published figure.
DBLP:
  hetsann: HGB's code loses the venues and ours keeps them, so the two figures are for different graphs.
ACM:
  hinormer: >-
    HINormer has no published settings for ACM, and runs its defaults there. They gained `self_loops` after a
    test score on ACM had been seen, so this row is not independent of the test set.
  hetgnn: >-
    Our HetGNN reads the features and pretrains for 2,000 steps, where HGB's documented command reads one-hot
    ids for about 500 steps. It is not known whether that explains the gap.
  hetsann: >-
    Our HetSANN differs from HGB's code in [a few details](models.md#hetsann). It is not known which of them
    explains the gap.
  rshn: Our RSHN reads the features, which validate best, where HGB's documented command uses none.
IMDB:
  gtn: >-
    The cause is unknown. Our GTN matches outputs and gradients recorded from HGB's code, and has the settings
    of HGB's command. Those stop it at 40 epochs, and every seed's best epoch is among the last seven. HGB also
    drops the keywords, which hardly changes the validation score.
  hetgnn: HGB classifies the embeddings of this set with a decision tree, and we use a linear layer.
  hetsann: The cause is unknown. Our HetSANN reads all features, and HGB does not record which it used.
  rgcn: Our RGCN reads the films' features, which validate best, where HGB's documented command uses none.
LastFM:
  gatne: >-
    We score every test pair, where HGB drops the 7% with an end that no walk met. Without those pairs, the
    ROC-AUC of seed 0 rises from 63.4 to 67.8, which reaches the published figure.
  hetgnn: >-
    This cell is near the margin, and another run can fall outside it. The likely cause of the gap is that our
    steps take [126 pairs](models.md#hetgnn), and HGB's take 1,800. With `--set pairs=504`, the validation
    ROC-AUC of seed 0 rises from 59.0 to 60.3.
  hgt: >-
    Our HGT adds the reverse relations and redraws its training negatives, and HGB's script does neither. It is
    not known which of the two explains the gap.
  magnn: >-
    Our MAGNN [caps the instances of each node and takes far larger steps](models.md#magnn), where HGB's cap
    shrinks within a batch. It is not known which of the two explains the gap.
  slotgat: >-
    Our training [ends when the patience does](models.md#slotgat), here after 18 to 52 epochs and with the
    validation loss still falling, where the authors' code goes on to epoch 1,000. The seeds that trained
    longest score best. The published figure is also for other test negatives, and another fusion of the slots.
  simple_hgn: >-
    One run of HGB's own code on the frozen pairs is quoted with a ROC-AUC of 67.5 and an MRR of 90.8.
