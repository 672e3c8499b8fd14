defaults:
  - embedded
  - _self_

profile: sglang
base_url: http://127.0.0.1:30000/v1
