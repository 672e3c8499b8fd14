# The key goes to OpenAI alone: another base_url is refused. Use llm=hosted for that.
defaults:
  - hosted
  - _self_

base_url: https://api.openai.com/v1
model: gpt-4o
api_key_env: OPENAI_API_KEY
api_key_host: api.openai.com
