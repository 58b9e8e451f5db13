version: v2
modules:
  - path: protos
  - path: libs/rpc/testing
lint:
  use:
    - STANDARD
