# The dimensions of Qwen2.5-0.5B, for random weights.
model_type: qwen2
num_hidden_layers: 24
hidden_size: 896
intermediate_size: 4864
num_attention_heads: 14
num_key_value_heads: 2
vocab_size: 151936
tie_word_embeddings: true
