# The dimensions of Qwen2.5-7B, for random weights.
model_type: qwen2
num_hidden_layers: 28
hidden_size: 3584
intermediate_size: 18944
num_attention_heads: 28
num_key_value_heads: 4
vocab_size: 152064
tie_word_embeddings: false
