# Any other OpenAI-compatible API. It gets a key only if llm.api_key_env names one.
defaults:
  - embedded
  - _self_

profile: hosted
base_url: ???
model: ???
concurrency: 16
