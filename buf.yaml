# One folder for each API. Imports start at proto/, as in `import "swarmkit/specs.proto"`.
version: v2
modules:
  - path: proto
