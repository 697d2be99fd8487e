"""One generic renderer: views to HTML, JSON, CSV and Markdown. It knows no domain by name."""
