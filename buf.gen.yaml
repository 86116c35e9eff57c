# `npm run generate` turns proto/API/NAME.proto into src/generated/API/NAME.ts.
version: v2
clean: true
plugins:
  - local: protoc-gen-ts_proto
    out: src/generated
    strategy: all
    opt:
      # A field that we do not know must survive, and so must every 64-bit number.
      - unknownFields=true
      - forceLong=bigint
      # A plain object would drop a label named __proto__.
      - useMapType=true
      - oneof=unions
      - useOptionals=all
      - snakeToCamel=false
      - enumsAsLiterals=true
      - importSuffix=.ts
      # Codecs only. Calls go through src/relay/grpc, which deals in bytes.
      - outputJsonMethods=false
      - outputPartialMethods=false
      - outputServices=none
      - exportCommonSymbols=false
      - annotateFilesWithVersion=false
