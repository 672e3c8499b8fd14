defaults:
  - common
  - llm: embedded
  - writer: default
  - _self_

data:
  path: ${sample:queries.jsonl} # .jsonl, .json, .csv, .tsv, .txt or .parquet
output: outputs/traces.jsonl
overwrite: false
rounds: 2 # of objections to the brief and its revision
clean: true # remove chatter from sections, and ask again about a doubtful one; see <output>.cleaning
seed: 0
