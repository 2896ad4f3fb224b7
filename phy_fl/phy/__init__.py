"""The radio, on Sionna: channels and the links over them. Knows nothing of learning."""
