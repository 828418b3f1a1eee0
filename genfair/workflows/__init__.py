"""Each workflow joins the parts below it, and owns its output folder."""
