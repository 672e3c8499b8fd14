# What each stage of the method adds. final_sft is trained on build_sft's rows=final.
base:
  kind: plain
  llm:
    model: ???
final_sft:
  kind: plain
  llm:
    model: ???
sft:
  kind: writer
  llm:
    model: ???
hdpo:
  kind: writer
  llm:
    model: ???
