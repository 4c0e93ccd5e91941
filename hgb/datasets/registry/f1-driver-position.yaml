target:
  node: driver
  derive:
    over: result-of-driver
    next: 60
    label: mean
    column: positionOrder
    examples: with_future_rows
    steps: 40
