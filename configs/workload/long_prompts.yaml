# @package _global_
# A second mix: short texts, and prompts as long as their responses.
lengths: [[60, 240, 180, 210], [420, 330, 450], [560, 390, 310]]
