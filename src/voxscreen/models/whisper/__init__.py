"""Transcription with Whisper. `transcriber` is the way in; the engines behind it differ only in speed."""
