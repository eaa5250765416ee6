"""Back ends enrol speaker models and score tests against them. `registry.py` lists them."""
