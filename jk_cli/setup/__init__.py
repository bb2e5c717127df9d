"""`jk setup`: checks an installation, and registers jk with agents and IPython."""
