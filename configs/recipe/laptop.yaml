# @package _global_
# Shows every step in minutes on two cores. It is far too small to make a better writer.
data:
  path: ${sample:short_queries.jsonl}
agent_rounds: 1
student:
  concurrency: 32
writer:
  note_words: 10
  # So few rows do not teach the protocol, so the student needs the aids, and most of its nodes are edited.
  hold_length: true
  avoid_repeats: true
search:
  widths: [3, 2, 2]
judge:
  repeats: 2
  note_characters: 16
  weights: {length: 1, repetition: 1}
sft:
  data: {batch_size: 3, row_tokens: 2048}
  stage: {learning_rate: 1.0e-4}
hdpo:
  data: {batch_size: 6, row_tokens: 2048, allow_edited: true}
  stage: {learning_rate: 5.0e-6}
