"""An audit, a comparison or a leaderboard as a document. Every view reads the result's JSON alone."""
