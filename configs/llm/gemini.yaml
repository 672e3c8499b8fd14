# The key goes to generativelanguage.googleapis.com alone: another base_url is refused.
defaults:
  - hosted
  - _self_

profile: gemini
base_url: https://generativelanguage.googleapis.com/v1beta/openai
model: gemini-3.8-flash
api_key_env: GEMINI_API_KEY
api_key_host: generativelanguage.googleapis.com
