"""The `setup` and gates that `init` proposes for each ecosystem. `detect.py` lists them."""
