"""Spectra, filter banks, cepstra and pitch: signal processing that the extractors and the VAD share."""
