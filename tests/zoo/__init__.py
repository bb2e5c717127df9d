"""Sessions like those that scientists have open, crossed with every command.

Each exhibit is set up in two kernels. jk works in one and never touches the other, its twin, and
afterwards the two must agree. To add an exhibit, append it to a module of `exhibits/`;
`exhibit.py` explains its fields. To run a part of the zoo:

    pytest tests/zoo --full -k "databases and copies"
    pytest tests/zoo --exhibit sqlite
"""
