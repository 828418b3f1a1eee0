"""What every command stores: its output folder, its cached stages and its provenance."""
