"""One recipe per kind of corpus; each turns it into Kaldi lists and a config."""
