"""Self-contained HTML pages. Each page is a module and a template that extends `base.html`."""
