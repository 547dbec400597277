"""The LSTM, its attention and necks, the frozen language model, and beam search."""
