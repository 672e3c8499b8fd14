"""SFT rows and preference pairs as text, from every layout that training reads."""
