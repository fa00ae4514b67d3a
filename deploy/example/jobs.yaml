app: example
jobs:
  - name: greeting
    handler: greet
    every: 10s
    params: world
