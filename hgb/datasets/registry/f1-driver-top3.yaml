target:
  node: driver
  derive:
    over: qualifying-of-driver
    next: 30
    label: any
    where: {position: {at_most: 3}}
    examples: with_future_rows
    steps: 40
