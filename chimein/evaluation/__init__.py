"""Measuring the decision to speak on transcripts, and fitting the cues to them."""
