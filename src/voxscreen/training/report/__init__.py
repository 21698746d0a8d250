"""What a run writes for people and for programs. None of it holds a transcript."""
