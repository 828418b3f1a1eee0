"""Reading and writing each file format. `genfair.data.tables` is the way in."""
