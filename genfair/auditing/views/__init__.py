"""An audit or a comparison as a document. Every view reads the result's JSON alone."""
