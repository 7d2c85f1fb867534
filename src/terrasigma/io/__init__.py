"""Reading and writing users' files. Import from the modules: this one stays empty and fast."""
