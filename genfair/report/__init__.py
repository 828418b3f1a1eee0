"""Results to sentences, terminal tables, a page, Markdown and LaTeX. Every view reads the JSON alone."""
