version: v2
modules:
  - path: protos
  - path: libs/rpc/testing
lint:
  use:
    - STANDARD
  # Their names are not ours to choose.
  ignore:
    - protos/build
    - protos/google
breaking:
  use:
    - FILE
