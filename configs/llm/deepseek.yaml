# The key goes to api.deepseek.com alone: another base_url is refused.
defaults:
  - hosted
  - _self_

profile: deepseek
base_url: https://api.deepseek.com/v1
model: deepseek-v4-pro
api_key_env: DEEPSEEK_API_KEY
api_key_host: api.deepseek.com
