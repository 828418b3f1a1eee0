"""A document to the terminal, a page, Markdown and LaTeX. Each feature builds its own documents."""
