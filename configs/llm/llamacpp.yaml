defaults:
  - embedded
  - _self_

profile: llamacpp
base_url: http://127.0.0.1:8080/v1
