# The key goes to api.anthropic.com alone: another base_url is refused.
defaults:
  - hosted
  - _self_

profile: anthropic
base_url: https://api.anthropic.com/v1
model: claude-sonnet-5-5
api_key_env: ANTHROPIC_API_KEY
api_key_host: api.anthropic.com
sampling: # Current Claude models refuse both.
  temperature: null
  top_p: null
