"""Voice activity detection (VAD): where a recording holds speech, and the quality of that speech."""
