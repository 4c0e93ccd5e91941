target:
  node: driver
  derive:
    over: result-of-driver
    next: 30
    label: any
    where: {statusId: {not_equal: 1}}
    examples: with_future_rows
    steps: 40
