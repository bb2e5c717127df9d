"""The part of jk that runs inside the user's kernel.

The client sends these modules as source, so they use the standard library only, run on
Python 3.8 and import each other relatively. They never import a data library: they use
the ones that the session has loaded.
"""
