"""The exhibits of a group share a pair of kernels, and so the libraries that these have loaded."""

from zoo.exhibits import databases, figures, files, language, models, parallel, tables

GROUPS = {
    module.__name__.rpartition(".")[2]: module.EXHIBITS
    for module in (language, files, databases, tables, figures, models, parallel)
}
